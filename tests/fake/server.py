import contextlib
import re
import socket
import threading
import time
import traceback

import uvicorn
from starlette.requests import ClientDisconnect, Request

from tests.fake import anthropic, azure, chat, gemini, ollama, openai, schemas
from tests.fake.core import Rejected, State, error


class Fake(State):
    def __init__(self):
        super().__init__()
        self.url = ""
        # The fake's own bugs, which must not pass for a provider's outage.
        self.crashes = []

    def base_url(self, provider):
        if provider == "azure":
            return self.url
        if provider in schemas.TYPES:
            # Now, so that the first request does not wait for it.
            schemas.schema(provider, True)
        return self.url if provider in ("gemini", "anthropic") else f"{self.url}/v1"

    async def __call__(self, scope, receive, send):
        # A request that comes to the fake as a proxy has the whole address as its path.
        scope["path"] = re.sub(r"^http://[^/]+", "", scope["path"])
        request = Request(scope, receive)
        path = request.url.path.strip("/")
        self.paths.append(f"{request.method} /{path}")
        self.headers.append(request.headers)
        if path.startswith("openai/v1/"):
            dialect = azure
        elif path.startswith(("v1beta", "upload", "resumable")):
            dialect = gemini
        elif path.startswith("api/"):
            dialect = ollama
        elif path.startswith("v1/messages"):
            dialect = anthropic
        else:
            dialect = openai if path.startswith(("v1/responses", "v1/files", "v1/batches")) else chat
        try:
            response = await dialect.handle(self, request, path)
        except Rejected as rejected:
            response = error(rejected.status, rejected.message, **rejected.details)
        except ClientDisconnect:
            return
        except Exception:
            self.crashes.append(traceback.format_exc())
            response = error(404, "The fake crashed")
        await response(scope, receive, send)


@contextlib.contextmanager
def running(app, port=0):
    """Serves `app` on a loopback port, and gives its address."""
    with socket.create_server(("127.0.0.1", port), backlog=2048) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        lean = {"lifespan": "off", "proxy_headers": False, "server_header": False, "access_log": False}
        config = uvicorn.Config(app, interface="asgi3", log_level="critical", timeout_graceful_shutdown=1, **lean)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        while not server.started:
            time.sleep(0.01)
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
