"""Headless Chromium, driven through its DevTools pipe, so that no port is opened."""

import base64
import json
import os
import select
import subprocess
from dataclasses import dataclass, field

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1200,900",
    # Chromium will not start as root with its sandbox, and CI is root.
    "--no-sandbox",
]
PATIENCE = 90


@dataclass
class Browser:
    process: subprocess.Popen
    events: list = field(default_factory=list)
    session: dict = field(default_factory=dict)
    unread: bytes = b""
    calls: int = 0

    @staticmethod
    def start(program, profile):
        """Chromium reads commands from descriptor 3, and answers on 4."""
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *FLAGS]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        browser = Browser(subprocess.Popen([*command, f"--user-data-dir={profile}", "about:blank"], **pipes))
        target = browser.call("Target.createTarget", url="about:blank")
        browser.session = browser.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            browser.call(f"{domain}.enable")
        return browser

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE)

    def open(self, path):
        self.events.clear()
        self.url = path.as_uri()
        self.call("Page.navigate", url=self.url)
        self.evaluate(
            "new Promise(done => document.readyState == 'complete' ? done() : onload = () => done())"
        )

    def resize(self, width):
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=844, deviceScaleFactor=1, mobile=False
        )

    def press(self, key, shift=False):
        """Press `Tab`, `Enter` or `ArrowDown`, as a keyboard does."""
        code = {"key": key, "windowsVirtualKeyCode": {"Tab": 9, "Enter": 13, "ArrowDown": 40}[key]}
        code["modifiers"] = 8 * shift
        self.call("Input.dispatchKeyEvent", type="keyDown", text="\r" * (key == "Enter"), **code)
        self.call("Input.dispatchKeyEvent", type="keyUp", **code)

    def printed(self):
        """The page as a PDF on A4 paper."""
        return base64.b64decode(self.call("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"])

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    @property
    def errors(self):
        """Uncaught exceptions, and whatever the page or the browser wrote to the console."""
        kinds = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        return [json.dumps(event["params"]) for event in self.events if event["method"] in kinds]

    @property
    def requests(self):
        sent = (
            e["params"]["request"]["url"] for e in self.events if e["method"] == "Network.requestWillBeSent"
        )
        return [url for url in sent if url != self.url and not url.startswith("data:")]

    def call(self, method, **params):
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (answer := self._read()).get("id") != self.calls:
            self.events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def _read(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "Chromium does not answer"
            chunk = os.read(self.process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium has quit"
            self.unread += chunk
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)
