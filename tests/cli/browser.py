"""Drives headless Chromium through its debugging pipe."""

import base64
import contextlib
import fcntl
import itertools
import json
import os
import select
import shutil
import signal

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-extensions --disable-default-apps
    --disable-breakpad --remote-debugging-pipe --window-size=1280,800"""
NO_NAMES = "--host-resolver-rules=MAP * ~NOTFOUND"
PATIENCE = 120  # Seconds, for any one answer.


def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


class Browser:
    """One tab. `faults` has the page's errors and dialogs, and `requests` all that it asked for."""

    def __init__(self, profile):
        (their_input, self._output), (self._input, their_output) = os.pipe(), os.pipe()
        # Chromium wants them as 3 and 4, which they must not be already.
        theirs = [fcntl.fcntl(x, fcntl.F_DUPFD_CLOEXEC, 10) for x in (their_input, their_output)]
        flags = [*FLAGS.split(), NO_NAMES, f"--user-data-dir={profile}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        actions = [(os.POSIX_SPAWN_DUP2, x, 3 + number) for number, x in enumerate(theirs)]
        actions += [(os.POSIX_SPAWN_OPEN, x, os.devnull, os.O_WRONLY, 0) for x in (1, 2)]
        command = [chromium(), *flags, "about:blank"]
        self._pid = os.posix_spawn(
            command[0], command, os.environ, file_actions=actions, setsid=True
        )
        for each in (their_input, their_output, *theirs):
            os.close(each)
        self._numbers, self._received, self._session = itertools.count(1), b"", {}
        self.faults, self.requests = [], []

    def __enter__(self):
        try:
            target = self.send("Target.createTarget", url="about:blank")
            self._session = self.send("Target.attachToTarget", flatten=True, **target)
            for domain in ("Page", "Runtime", "Network", "Log"):
                self.send(f"{domain}.enable")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        os.close(self._input)
        os.close(self._output)

    def _next(self):
        while b"\0" not in self._received:
            assert select.select([self._input], [], [], PATIENCE)[0], "Chromium is silent"
            more = os.read(self._input, 1 << 20)
            assert more, "Chromium has ended"
            self._received += more
        data, _, self._received = self._received.partition(b"\0")
        message = json.loads(data)
        match message.get("method"):
            case "Runtime.exceptionThrown" | "Log.entryAdded" | "Page.javascriptDialogOpening":
                self.faults.append(message["params"])
            case "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
        return message

    def send(self, method, **params):
        request = {"id": next(self._numbers), "method": method, "params": params} | self._session
        os.write(self._output, json.dumps(request).encode() + b"\0")
        while (message := self._next()).get("id") != request["id"]:
            pass
        assert "error" not in message, message
        return message["result"]

    def open(self, path):
        self.faults, self.requests = [], []
        self.send("Page.navigate", url=path.as_uri())
        self.value(
            "new Promise(done => document.readyState == 'complete' ? done() : onload = done)"
        )

    def value(self, script):
        answer = self.send(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, (answer, self.faults)
        return answer["result"].get("value")

    def texts(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.value(f"[...{found}].map(each => each.textContent)")

    def middle(self, selector, text=""):
        """Of the first match whose text holds `text`."""
        return self.value(f"""(() => {{
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const box = all.find(x => x.textContent.includes({json.dumps(text)})).getBoundingClientRect();
            return {{x: box.x + box.width / 2, y: box.y + box.height / 2}};
        }})()""")  # noqa: E501

    def mouse(self, kind, **params):
        self.send("Input.dispatchMouseEvent", type=kind, **params)

    def click(self, selector, text=""):
        where = self.middle(selector, text)
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, button="left", clickCount=1, **where)

    def type(self, selector, text):
        self.click(selector)
        self.value("document.activeElement.select()")
        self.send("Input.insertText", text=text)

    def screenshot(self):
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])
