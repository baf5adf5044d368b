"""A loopback server with the Hub's routes for reading a data set, for the real client to talk to."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_made_up_for_tests"

_ROUTE = re.compile(
    r"(/api)?/datasets/(?P<name>[^/]+/[^/]+)(/(?P<action>[^/]+)(/(?P<revision>[^/]+)(/(?P<file>.+))?)?)?"
)


@dataclass
class Dataset:
    commits: dict[str, dict[str, bytes]]  # by commit, oldest first; then by file name
    gated: bool = False


@dataclass
class Hub:
    datasets: dict[str, Dataset] = field(default_factory=dict)
    downloads: list[str] = field(default_factory=list)
    down: bool = False


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        if hub.down:
            return self._reply(500)
        route = _ROUTE.fullmatch(unquote(urlsplit(self.path).path))
        if route is None or (dataset := hub.datasets.get(route["name"])) is None:
            return self._refuse(401, "RepoNotFound")
        commit = list(dataset.commits)[-1] if route["revision"] in (None, "main") else route["revision"]
        if commit not in dataset.commits:
            return self._refuse(404, "RevisionNotFound")
        files = dataset.commits[commit]
        if route["action"] in (None, "revision"):
            return self._json({"id": route["name"], "sha": commit, "gated": dataset.gated and "auto"})
        if route["action"] == "tree":
            return self._json([{"type": "file", "path": name, "size": 1, "oid": "0" * 40} for name in files])
        if dataset.gated and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self._refuse(401, "GatedRepo")
        if route["action"] == "auth-check":
            return self._reply(200)
        if self.command == "GET":
            hub.downloads.append(route["file"])
        body = files[route["file"]]
        self._reply(200, body, {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest()})

    do_HEAD = do_GET

    def _json(self, value):
        self._reply(200, json.dumps(value).encode())

    def _refuse(self, status, code):
        self._reply(status, headers={"X-Error-Code": code})

    def _reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, format, *args):
        pass


@contextmanager
def serve_hub(monkeypatch, home):
    """Points the client at a new server, with an empty cache and no token."""
    from huggingface_hub import constants

    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.hub = Hub()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    # The client reads HF_ENDPOINT and the rest once, on import.
    settings = {
        "ENDPOINT": endpoint,
        "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield server.hub
    finally:
        server.shutdown()
        server.server_close()
        thread.join()
