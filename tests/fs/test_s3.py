"""S3, through s3fs and a moto server on loopback."""

import contextlib
import logging
import os
import select
import socket
import socketserver
import threading

import pytest
import tensorflow as tf

import headrace as hr
from headrace._src.fs import conformance
from tests.fs import models

gfile = hr.io.gfile


class Relay(socketserver.BaseRequestHandler):
    """Passes bytes on, until `server.allowance` have gone to the store."""

    def handle(self):
        with socket.create_connection(self.server.target) as store, contextlib.suppress(OSError):
            while True:
                for source in select.select([self.request, store], [], [])[0]:
                    data = source.recv(1 << 16)
                    self.server.allowance -= len(data) * (source is self.request)
                    if not data or self.server.allowance < 0:
                        return
                    (self.request if source is store else store).sendall(data)


@contextlib.contextmanager
def serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def moto():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "*")
        patch.setattr(logging.getLogger("werkzeug"), "disabled", True)
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        with serving(make_server("127.0.0.1", 0, create_backend_app("s3"), True)) as server:
            yield server


@pytest.fixture
def bucket(moto):
    import s3fs

    options = {"key": "test", "secret": "test", "endpoint_url": f"http://127.0.0.1:{moto.port}"}
    s3fs.S3FileSystem(**options).mkdir(name := f"bucket-{os.urandom(4).hex()}")
    with hr.extend.register_filesystem("s3", s3fs.S3FileSystem, options):
        yield f"s3://{name}"


def test_fs8_conformance_on_s3(bucket):
    assert [each for each in conformance.check(bucket) if each.verdict != "passed"] == []
    assert gfile.listdir(bucket) == []


def test_an_object_needs_no_folder_but_a_bucket(bucket):
    path = models.write(f"{bucket}/a/b/x[1]")
    gfile.rename(f"{bucket}/a", f"{bucket}/c")
    assert not gfile.exists(path) and models.read(f"{bucket}/c/b/x[1]") == b"asdf"
    for call in (gfile.makedirs, models.write):
        with pytest.raises(hr.errors.NotFoundError):
            call(f"{bucket}-absent/a")


def test_a_saved_model_survives_a_cut_connection(bucket, moto, tmp_path):
    import s3fs

    models.save(folder := f"{bucket}/model", 1, tmp_path)
    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)) as relay:
        relay.target, relay.allowance = ("127.0.0.1", moto.port), 400_000
        store = s3fs.S3FileSystem(
            key="test",
            secret="test",
            endpoint_url=f"http://127.0.0.1:{relay.server_address[1]}",
            config_kwargs={"retries": {"max_attempts": 0}},
        )
        store.retries = 1
        with (
            hr.extend.register_filesystem("cut", store),
            pytest.raises(hr.errors.UnavailableError, match=r"/model/.*the connection failed"),
        ):
            models.save(folder.replace("s3", "cut", 1), 2, tmp_path, size=100_000)
    assert models.numbers_of_object(tf, models.copy_down(folder, tmp_path / "cut")) == {1}
    models.save(folder, 3, tmp_path)
    assert models.numbers(folder) == {3}
    assert gfile.listdir(folder) == ["assets", "saved_model.pb", "variables"]
