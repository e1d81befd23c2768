import json
import time
import urllib.error
import urllib.request
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import pytest

from helpers import write_photos
from vx.data.entries import Entry
from vx.labelling import ledger
from vx.tools.label import open_app


class Client:
    """What the page does, without a browser."""

    def __init__(self, address):
        self.address = address
        self.origin, _, self.query = address.partition("/?")

    def fetch(self, path, body=None, query=None, **headers):
        data = None if body is None else json.dumps(body).encode()
        url = f"{self.origin}/{path}?{self.query if query is None else query}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(urllib.request.Request(url, data, headers)) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def call(self, name, **body):
        status, content = self.fetch(f"api/{name}", body)
        assert status == 200, content
        return json.loads(content)

    def label(self, labels, source=""):
        known = self.call("state", showing=list(labels))["showing"]
        changes = [
            {
                "file": item["file"],
                "before": item["entry"],
                "after": asdict(Entry(labels[item["file"]], source)),
            }
            for item in known
        ]
        return self.call("decide", changes=changes)

    def wait_for(self, name, is_ready):
        deadline = time.monotonic() + 60
        while not is_ready(answer := self.call(name)):
            assert time.monotonic() < deadline and not answer.get("faults"), answer
            time.sleep(0.02)
        return answer

    def settled(self):
        return self.wait_for(
            "state", lambda s: not s["model"]["doing"] and s["model"]["version"] == s["version"]
        )


@pytest.fixture
def folder():
    return write_photos("photos", 20, flat=True)


@pytest.fixture
def client_for():
    return Client


@pytest.fixture
def app(trained, monkeypatch):
    """Starts the app, on a tiny network's features. `app.stop()` ends it."""
    monkeypatch.setattr(ledger, "SETTLING_SECONDS", 0.01)
    with ExitStack() as stack:

        def start(folder, labels="labels.csv", port=0, **options):
            _, address, start.once = stack.enter_context(
                open_app(Path(folder), Path(labels), port, trained, **options)
            )
            return Client(address)

        start.stop = stack.close
        yield start
