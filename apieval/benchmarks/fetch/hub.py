"""Talking to the Hugging Face hub or a mirror of it: what a data set holds, and ranges of its files."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2

from apieval.benchmarks.spec import Source
from apieval.errors import ApievalError
from apieval.version import __version__

Say = Callable[[str], None]

_HUB = "https://huggingface.co"
_TIMEOUT_S = 30
# The waits before each new try of a request that brought nothing.
RETRY_WAITS_S = (0.0, 1.0, 2.0, 4.0, 8.0)
# The hub counts requests in windows of five minutes.
_LONGEST_LIMIT_S, _UNSTATED_LIMIT_S, _MOST_LIMITS = 310, 10, 40
_MOST_REDIRECTS = 10


class Listed(NamedTuple):
    """A file as the hub lists it. A large one has a SHA-256, and a small one git's hash."""

    size: int
    sha256: str = ""
    blob_id: str = ""


class NoRanges(Exception):
    """The server sends whole files only."""


class _TryAgain(Exception):
    pass


def stopped(reason: object) -> ApievalError:
    return ApievalError(f"The download stopped ({reason}). The same command goes on from there.")


class Hub:
    """Several threads may use it at once."""

    def __init__(self, source: Source, mirror: str | None, say: Say) -> None:
        self._source, self._say = source, say
        self._root = (mirror or os.environ.get("HF_ENDPOINT") or _HUB).rstrip("/")
        if not re.fullmatch(r"https?://[\w.:@%\[\]-]+(/\S*)?", self._root):
            raise ApievalError("--source and HF_ENDPOINT take an address that starts with https:// or http://.")
        self._signed: dict[str, httpx2.URL] = {}
        self._closed = threading.Event()

    def close(self) -> None:
        """Also ends what other threads are reading."""
        self._closed.set()
        if "_http" in vars(self):
            self._http.close()

    def commit_of(self, revision: str) -> str:
        page, _ = self._json(f"{self._api}/revision/{quote(revision, safe='')}")
        if not isinstance(page, dict) or not re.fullmatch(r"\w+", commit := str(page.get("sha", ""))):
            raise stopped("the hub named no commit")
        return commit

    def listing(self, commit: str) -> dict[str, Listed]:
        files: dict[str, Listed] = {}
        address = f"{self._api}/tree/{commit}"
        query: str | None = "recursive=true"
        while query:
            page, following = self._json(f"{address}?{query}")
            try:
                files |= {entry["path"]: _listed(entry) for entry in page if entry["type"] == "file"}
            except (TypeError, KeyError):
                raise stopped("the hub's list of files cannot be read") from None
            # A mirror's link to the next page names the hub itself, which its users may not reach.
            query = following and httpx2.URL(following).query.decode()
        return files

    def read(self, commit: str, name: str, start: int, stop: int, *, may_skip: bool = False) -> Iterator[bytes]:
        """Goes on where a connection is cut. If ranges are not served, it raises `NoRanges` or `may_skip` ahead."""
        file = f"{self._root}/datasets/{self._source.repository}/resolve/{commit}/{quote(name)}"
        failures = 0
        while start < stop:
            try:
                # As a last resort, the hub signs an address for this very range.
                address = self._address(file) if failures < 2 else httpx2.URL(file)
                with closing(self._send("GET", address, {"Range": f"bytes={start}-{stop - 1}"})) as response:
                    for piece in _pieces(response, start, stop, may_skip):
                        self._wait(0)
                        start += len(piece)
                        failures = 0
                        yield piece
                if start < stop:
                    raise _TryAgain(f"{name} ended early")
            except (_TryAgain, httpx2.RequestError) as error:
                if isinstance(error, _TryAgain):
                    self._signed.pop(file, None)
                self._before_retry(failures, error)
                failures += 1

    @property
    def _api(self) -> str:
        return f"{self._root}/api/datasets/{self._source.repository}"

    @cached_property
    def _http(self) -> httpx2.Client:
        headers = {"Accept-Encoding": "identity", "User-Agent": f"apieval/{__version__}"}
        return httpx2.Client(headers=headers, timeout=_TIMEOUT_S)

    @cached_property
    def _authorization(self) -> dict[str, str]:
        from huggingface_hub import get_token

        token = get_token()
        if token and not re.fullmatch(r"[!-~]+", token):
            raise ApievalError("Your Hugging Face token holds a stray character. Set HF_TOKEN or log in again.")
        return {"Authorization": f"Bearer {token}"} if token else {}

    def _is_hub(self, address: httpx2.URL) -> bool:
        root = httpx2.URL(self._root)
        return (address.scheme, address.netloc) == (root.scheme, root.netloc)

    def _address(self, file: str) -> httpx2.URL:
        """Asked for without a range, the signed address serves every range, and the hub counts one request."""
        if not (address := self._signed.get(file)):
            with closing(self._send("HEAD", httpx2.URL(file), {})) as response:
                address = self._signed[file] = response.url.join(response.headers.get("location", ""))
        return address

    def _json(self, address: str) -> tuple[Any, str | None]:
        """With the link to the next page."""
        failures = 0
        while True:
            try:
                with closing(self._send("GET", httpx2.URL(address), {})) as response:
                    return json.loads(response.read()), response.links.get("next", {}).get("url")
            except (ValueError, httpx2.InvalidURL):
                raise stopped("that address does not answer as the hub does") from None
            except (_TryAgain, httpx2.RequestError) as error:
                self._before_retry(failures, error)
                failures += 1

    def _send(self, method: str, address: httpx2.URL, headers: dict[str, str]) -> httpx2.Response:
        """Follows redirects, though HEAD stops short of the one that leads to the file's bytes."""
        for _ in range(_MOST_REDIRECTS):
            response = self._within_limit(method, address, headers)
            if not response.has_redirect_location:
                break
            following = address.join(response.headers["location"])
            if method == "HEAD" and not (self._is_hub(following) and "/resolve/" in following.path):
                return response
            response.close()
            address = following
        if response.is_success:
            return response
        response.close()
        raise self._refusal(response)

    def _within_limit(self, method: str, address: httpx2.URL, headers: dict[str, str]) -> httpx2.Response:
        own = headers | (self._authorization if self._is_hub(address) else {})
        for _ in range(_MOST_LIMITS):
            self._wait(0)
            response = self._http.send(self._http.build_request(method, address, headers=own), stream=True)
            if response.status_code != 429:
                return response
            response.close()
            stated = re.search(r"\bt=(\d+)", response.headers.get("ratelimit", ""))
            stated = stated or re.fullmatch(r"(\d+)", response.headers.get("retry-after", ""))
            seconds = min(int(stated[1]), _LONGEST_LIMIT_S) if stated else _UNSTATED_LIMIT_S
            self._say(f"The hub limits your rate, so the download waits {seconds} s.")
            self._wait(seconds or 0.1)
        raise stopped("the hub keeps limiting your rate; `hf auth login` raises the limit")

    def _refusal(self, response: httpx2.Response) -> Exception:
        status, source = response.status_code, self._source
        said = response.headers.get("x-error-message", "")[:500]
        reason = f"status {status}: {said}" if said else f"status {status}"
        is_signed = not (self._is_hub(response.url) and re.search("/(resolve|api)/", response.url.path))
        if status >= 500 or status == 408 or is_signed:
            return _TryAgain(reason)
        if status not in (401, 403):
            return stopped(f"{response.url.path.rpartition('/')[2]}: {reason}")
        is_gated = source.gated or response.headers.get("x-error-code") == "GatedRepo"
        terms = f"Accept the dataset's terms at {source.page}" if is_gated else f"Check that you can open {source.page}"
        return ApievalError(
            f"The hub refused {source.repository} ({reason}). {terms}, run `hf auth login` or set HF_TOKEN, and "
            "fetch again. A fine-grained token must allow gated repositories."
        )

    def _before_retry(self, failures: int, error: Exception) -> None:
        if failures >= len(RETRY_WAITS_S):
            raise stopped(str(error) or type(error).__name__) from None
        self._wait(RETRY_WAITS_S[failures])

    def _wait(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise stopped("it was ended")


def _listed(entry: dict[str, Any]) -> Listed:
    if large := entry.get("lfs"):
        # The hub hides the hash from those who have not accepted a gated data set's terms.
        return Listed(entry["size"], sha256=large["oid"] if re.fullmatch("[0-9a-f]{64}", large["oid"]) else "")
    return Listed(entry["size"], blob_id=entry.get("oid", ""))


def _pieces(response: httpx2.Response, start: int, stop: int, may_skip: bool) -> Iterator[bytes]:
    position = 0
    if response.status_code == 206:
        stated = re.match(r"bytes (\d+)-", response.headers.get("content-range", ""))
        if not stated or (position := int(stated[1])) > start:
            raise _TryAgain("the server sent another range than was asked for")
    elif not may_skip and (start or response.headers.get("content-length") != str(stop)):
        raise NoRanges
    for piece in response.iter_bytes():
        if wanted := piece[max(0, start - position) : max(0, stop - position)]:
            yield wanted
        position += len(piece)
        if position > stop:
            break
