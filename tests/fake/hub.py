"""A stand-in for huggingface.co and for raw files on GitHub."""

import hashlib

from starlette.requests import Request
from starlette.responses import JSONResponse, Response


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Hub:
    """Serves `files` at one commit, which is also the branch main, and at no other."""

    def __init__(self, commit, files):
        self.commit, self.files = commit, files
        self.downloads, self.withheld, self.gated = [], set(), False
        # What GitHub has, by "owner/repository/commit/path".
        self.on_github = {}

    async def __call__(self, scope, receive, send):
        await self._respond(Request(scope, receive))(scope, receive, send)

    def _respond(self, request):
        if (content := self.on_github.get(request.url.path[1:])) is not None:
            return Response(content)
        before, commit, name = request.url.path.replace("/main", f"/{self.commit}").partition(f"/{self.commit}")
        name = name.strip("/")
        if commit and before.endswith("/revision"):
            listed = [{"rfilename": path} for path in self.files]
            return JSONResponse({"id": "FunAILab/TVBench", "sha": self.commit, "siblings": listed})
        if commit and before.endswith("/tree"):
            listed = [(path, blob_id(content), len(content)) for path, content in self.files.items()]
            return JSONResponse([{"type": "file", "path": p, "oid": oid, "size": size} for p, oid, size in listed])
        if self.gated:
            return Response(status_code=401, headers={"x-error-code": "GatedRepo"})
        if name not in self.files or name in self.withheld:
            return Response(status_code=404)
        if request.method == "GET":
            self.downloads.append(name)
        return Response(self.files[name], headers={"etag": blob_id(self.files[name]), "x-repo-commit": self.commit})
