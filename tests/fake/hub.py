"""A stand-in for huggingface.co, the second host that serves its large files, and raw files on GitHub."""

import hashlib
import io
import re
import tarfile
import zipfile
from contextlib import contextmanager
from urllib.parse import quote, urlencode

import anyio
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from tests.fake.server import running

_PIECE_BYTES = 2**20


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def is_large(name):
    return not name.endswith((".json", ".jsonl", ".txt", ".csv"))


def zipped(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members, links=()):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, target in links:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


class Hub:
    """Serves `files` at one commit, which is also the branch main, and at no other."""

    def __init__(self, commit="", files=None):
        self.commit, self.files = commit, files or {}
        # What GitHub has, by "owner/repository/commit/path".
        self.on_github = {}
        self.withheld, self.gated, self.serves_ranges = set(), False, True
        self.page_size = 1000
        # Every so many requests, the hub answers 429, or the signed addresses expire.
        self.limits_every = self.expires_every = None
        # A connection is cut after so many bytes.
        self.cuts_after = None
        # `tamper(name, start, data)` gives what is sent. `is_held(name, start)` makes a request wait.
        self.tamper, self.is_held = lambda name, start, data: data, lambda name, start: False
        # The name, start and length of each run of bytes sent; and the host and token of every request.
        self.sent, self.requests = [], []
        self._hashes = {}
        self._asked = self._served = self._signature = 0

    @property
    def downloads(self):
        return list(dict.fromkeys(name for name, _, _ in self.sent))

    @property
    def bytes_sent(self):
        return sum(length for name, _, length in self.sent if is_large(name))

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        is_signed = request.url.path.startswith("/signed/")
        self.requests.append(("second" if is_signed else "hub", request.headers.get("authorization")))
        await (self._signed(request) if is_signed else self._respond(request))(scope, receive, send)

    def _respond(self, request):
        path = request.scope["path"]
        if (content := self.on_github.get(path[1:])) is not None:
            return Response(content)
        self._asked += 1
        if self.limits_every and not self._asked % self.limits_every:
            return Response(status_code=429, headers={"RateLimit": '"resolvers";r=0;t=0'})
        before, commit, name = path.replace("/main", f"/{self.commit}").partition(f"/{self.commit}")
        name = name.strip("/")
        if commit and before.endswith("/revision"):
            listed = [{"rfilename": path} for path in self.files]
            return JSONResponse({"id": "FunAILab/TVBench", "sha": self.commit, "siblings": listed})
        if commit and before.endswith("/tree"):
            return self._page(request)
        if self.gated:
            headers = {"x-error-code": "GatedRepo", "x-error-message": "This token may not read gated repositories."}
            return Response(status_code=403, headers=headers)
        if name not in self.files or name in self.withheld:
            return Response(status_code=404)
        return self._resolved(request, name, is_cached=before.startswith("/api/resolve-cache"))

    def _page(self, request):
        first = int(request.query_params.get("cursor", 0))
        entries = []
        for name in list(self.files)[first : first + self.page_size]:
            content = self.files[name]
            hashes = {"oid": "0" * 40} if is_large(name) else {"oid": blob_id(content)}
            if is_large(name):
                hashes["lfs"] = {"oid": self._sha256(name), "size": len(content), "pointerSize": 133}
            entries.append({"type": "file", "path": name, "size": len(content), **hashes})
        if (following := first + self.page_size) >= len(self.files):
            return JSONResponse(entries)
        # As a mirror does, it names a host that its users cannot reach.
        link = f'<http://127.0.0.1:1{request.url.path}?recursive=true&cursor={following}>; rel="next"'
        return JSONResponse(entries, headers={"link": link})

    def _sha256(self, name):
        content = self.files[name]
        if self._hashes.get(name, [None])[0] is not content:
            self._hashes[name] = content, hashlib.sha256(content).hexdigest()
        return self._hashes[name][1]

    def _resolved(self, request, name, is_cached):
        content, headers = self.files[name], {"x-repo-commit": self.commit}
        if is_large(name):
            query = urlencode({"signature": self._signature, "range": request.headers.get("range", "")})
            headers |= {"location": f"{self.second_url}/signed/{quote(name)}?{query}"}
            headers |= {"x-linked-etag": self._sha256(name), "x-linked-size": str(len(content))}
            return Response(status_code=302, headers=headers)
        if is_cached:
            return self._content(request, name, headers | {"etag": blob_id(content)})
        return Response(status_code=307, headers={"location": f"/api/resolve-cache/{self.commit}/{quote(name)}"})

    def _signed(self, request):
        self._served += 1
        self._signature += bool(self.expires_every and not self._served % self.expires_every)
        is_for_this_range = request.query_params["range"] in ("", request.headers.get("range"))
        if int(request.query_params["signature"]) != self._signature or not is_for_this_range:
            return Response("Auth failed", status_code=403)
        return self._content(request, request.scope["path"].removeprefix("/signed/"), {})

    def _content(self, request, name, headers):
        content = self.files[name]
        start, stop, status = 0, len(content), 200
        if self.serves_ranges and (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))):
            start, stop, status = int(asked[1]), min(stop, int(asked[2] or stop) + 1), 206
            headers["content-range"] = f"bytes {start}-{stop - 1}/{len(content)}"
        headers["content-length"] = str(stop - start)
        if request.method == "HEAD":
            return Response(headers=headers)

        async def pieces():
            while self.is_held(name, start):
                await anyio.sleep(0.01)
            end = min(stop, start + (self.cuts_after or stop))
            for first in range(start, end, _PIECE_BYTES):
                piece = self.tamper(name, first, content[first : min(end, first + _PIECE_BYTES)])
                self.sent.append((name, first, len(piece)))
                yield piece

        # The server ends the connection of a response that is shorter than it promised.
        return StreamingResponse(pieces(), status, headers)


@contextmanager
def serving_hub(commit="", files=None):
    """`hub.__init__(commit, files)` starts it afresh at the same addresses."""
    with running(hub := Hub(commit, files)) as hub.url, running(hub) as hub.second_url:
        yield hub
