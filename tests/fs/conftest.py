import http.server
import os
import threading

import fsspec
import pytest


@pytest.fixture
def memory():
    """A new folder in `memory://`."""
    store, name = fsspec.filesystem("memory"), f"test-{os.urandom(8).hex()}"
    store.mkdir(name)
    yield f"memory://{name}"
    if store.exists(name):
        store.rm(name, recursive=True)


class Handler(http.server.SimpleHTTPRequestHandler):
    """Ignores ranges unless `server.has_ranges`, and sends only half while `server.is_cut`."""

    def do_GET(self):
        self.server.requests.append(self.path)
        path = self.translate_path(self.path)
        if not os.path.isfile(path):
            return super().do_GET()
        with open(path, "rb") as file:
            data, status = file.read(), 200
        if self.server.has_ranges and "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            data, status = data[first : last + 1], 206 if first < len(data) else 416
        self.send_response(status)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        return self.wfile.write(data[: len(data) // 2] if self.server.is_cut else data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Serves `site.folder` at `site.url`, on loopback."""
    monkeypatch.setenv("no_proxy", "*")
    (folder := tmp_path / "site").mkdir()
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), lambda *arguments: Handler(*arguments, directory=folder)
    )
    server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
    server.requests, server.has_ranges, server.is_cut = [], False, False
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
