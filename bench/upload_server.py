"""A loopback stand-in for Gemini that takes uploads of any size, and keeps none of their bytes."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bench.server import Seen, Server, as_gemini
from tests.fake import streams

_FILE = {"name": "files/1", "uri": "https://files.invalid/1", "state": "ACTIVE"}
_TOKENS_A_FRAME = 280


@contextmanager
def taking_uploads(frames: int) -> Iterator[Server]:
    """It bills each request for `frames` frames. Its log has an entry for each piece of an upload."""
    answer = as_gemini("ANSWER: A", frames * _TOKENS_A_FRAME)
    log: list[Seen] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            size = len(self.rfile.read(int(self.headers["content-length"])))
            if self.path.startswith("/upload/"):
                address = f"http://127.0.0.1:{server.server_port}/pieces"
                self._reply("{}", {"x-goog-upload-status": "active", "x-goog-upload-url": address})
            elif self.path == "/pieces":
                log.append(Seen(now := time.monotonic(), now, 0, size, False))
                status = "final" if "finalize" in self.headers["x-goog-upload-command"] else "active"
                self._reply(json.dumps({"file": _FILE}), {"x-goog-upload-status": status})
            else:
                self._reply("".join(streams.gemini(answer)), {"content-type": "text/event-stream"})

        def do_GET(self) -> None:
            self._reply(json.dumps(log), {})
            log.clear()

        def do_DELETE(self) -> None:
            self._reply("{}", {})

        def _reply(self, text: str, headers: dict[str, str]) -> None:
            self.send_response_only(200)
            for name, value in (headers | {"content-length": str(len(text.encode()))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield Server(server.server_port)
        finally:
            server.shutdown()
