"""Drives one headless Chromium through its debugging pipe, with real keys and clicks."""

import json
import os
import select
import shutil
import subprocess
from pathlib import Path

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    # So that pages share a process, and the browser starts none for its own menus.
    "--disable-features=BackForwardCache,RenderDocument,SpareRendererForSitePerProcess,"
    "PreloadTopChromeWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
    "--disable-extensions",
    "--window-size=1100,800",
    "--remote-debugging-pipe",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
_ON_PIPES = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
_MOST_SECONDS = 120
_SHIFT = 8
_HELPERS = Path(__file__).with_name("browser.js").read_text()


class Browser:
    """`errors` has the exceptions and logged faults of the pages."""

    def __init__(self, profile):
        command = [*_ON_PIPES, PROGRAM, *_FLAGS, f"--user-data-dir={profile}", "about:blank"]
        self._process = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._unread, self._events, self._session, self.errors = b"", set(), {}, []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log"):
            self.send(f"{domain}.enable")
        self.send("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        with self._process as process:
            process.stdin.close()  # which ends it
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()

    def send(self, method, **params):
        request = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while "id" not in (message := self._receive()):
            pass
        assert "result" in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _MOST_SECONDS)[0], "no answer"
            more = self._process.stdout.read(1 << 16)
            assert more, "the browser has ended"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        self._events.add(method := message.get("method"))
        if method == "Runtime.exceptionThrown" or (
            method == "Log.entryAdded" and message["params"]["entry"]["level"] == "error"
        ):
            self.errors.append(message["params"])
        return message

    def _load(self, method, **params):
        self._events.clear()
        self.send(method, **params)
        while "Page.loadEventFired" not in self._events:
            self._receive()
        self(_HELPERS)

    def open(self, path, fragment=""):
        self._load("Page.navigate", url=Path(path).absolute().as_uri() + fragment)

    def reload(self):
        self._load("Page.reload")

    def back(self):
        self("new Promise((done) => { onpopstate = () => done(); history.back(); })")

    def __call__(self, script):
        """The value of its last expression."""
        answer = self.send(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer["exceptionDetails"]
        return answer["result"].get("value")

    def press(self, *keys, shift=False):
        for key in keys:
            text = {"text": key} if len(key) == 1 else {}
            for kind in ("keyDown", "keyUp"):
                self.send(
                    "Input.dispatchKeyEvent", type=kind, key=key, modifiers=_SHIFT * shift, **text
                )

    def mouse(self, kind, x, y, **more):
        self.send("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **more)

    def click(self, element, times=1):
        """`element` is a script that gives one."""
        x, y = self(f"pointOn({element})")
        for count in range(1, times + 1):
            for kind in ("Pressed", "Released"):
                self.mouse(kind, x, y, button="left", clickCount=count)
