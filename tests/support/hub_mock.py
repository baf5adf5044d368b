"""The corpus tests' loopback Hub, with the routes for creating a data set and committing to it."""

import base64
import hashlib
import json
import re
from contextlib import contextmanager
from urllib.parse import urlsplit

from support import corpus_hub
from support.corpus_hub import TOKEN, Dataset

_NAME = re.compile(r"(/api)?/datasets/(?P<name>[^/]+/[^/]+)(/(?P<action>[^/]+))?")


def add_commit(dataset, files):
    commit = hashlib.sha1(str(len(dataset.commits)).encode()).hexdigest()
    dataset.commits[commit] = files
    return commit


def head(dataset):
    return dataset.commits[list(dataset.commits)[-1]]


class _Handler(corpus_hub._Handler):
    def do_GET(self):
        route = _NAME.match(self.path)
        if route and route["name"] in self.server.hub.private and not self._logged_in():
            return self._refuse(401, "RepoNotFound")
        return super().do_GET()

    do_HEAD = do_GET

    def _json(self, value):
        if isinstance(value, dict) and "sha" in value:
            value["private"] = value["id"] in self.server.hub.private
        super()._json(value)

    def do_POST(self):
        hub, path = self.server.hub, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self._logged_in():
            return self._reply(401, b'{"error": "Invalid username or password."}')
        if path == "/api/validate-yaml":
            return self._json({})
        if path == "/api/repos/create":
            return self._create(json.loads(body))
        route = _NAME.match(path)
        if route["action"] == "preupload":
            modes = {"uploadMode": "regular", "shouldIgnore": False}
            return self._json(
                {"files": [{"path": file["path"]} | modes for file in json.loads(body)["files"]]}
            )
        if hub.commits_left == 0:
            return self._reply(500)
        hub.commits_left -= 1
        return self._commit(route["name"], [json.loads(line) for line in body.splitlines()])

    def _create(self, request):
        hub, name = self.server.hub, f"{request['organization']}/{request['name']}"
        answer = json.dumps({"url": f"http://{self.headers['Host']}/datasets/{name}"}).encode()
        if name in hub.datasets:
            return self._reply(409, answer)
        hub.datasets[name] = Dataset({})
        add_commit(hub.datasets[name], {".gitattributes": b""})
        if request.get("visibility") == "private":
            hub.private.add(name)
        return self._reply(200, answer)

    def _commit(self, name, lines):
        dataset = self.server.hub.datasets[name]
        if lines[0]["value"]["parentCommit"] != list(dataset.commits)[-1]:
            return self._reply(412)
        files = dict(head(dataset))
        for line in lines[1:]:
            if line["key"] == "deletedFile":
                del files[line["value"]["path"]]
            else:
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                self.server.hub.uploads.append(line["value"]["path"])
        commit = add_commit(dataset, files)
        url = f"http://{self.headers['Host']}/datasets/{name}/commit/{commit}"
        return self._json({"commitOid": commit, "commitUrl": url})

    def _logged_in(self):
        return self.headers["Authorization"] == f"Bearer {TOKEN}"


@contextmanager
def serve_writable_hub(monkeypatch, home):
    """The client is logged in. The hub fails every commit once `commits_left` is 0."""
    monkeypatch.setattr(corpus_hub, "_Handler", _Handler)
    with corpus_hub.serve_hub(monkeypatch, home) as hub:
        hub.private, hub.uploads, hub.commits_left = set(), [], -1
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield hub
