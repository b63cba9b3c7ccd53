"""The process's life: listen, load, work, and stop.

Models load and run on the main thread, as in any script. HTTP has its own, and so answers meanwhile.
"""

import ipaddress
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable
from typing import NoReturn

import uvicorn

from fusegl.serve.app import App
from fusegl.serve.models import ServedModel
from fusegl.serve.settings import STALL_SECONDS, Settings
from fusegl.serve.worker import Worker

_KEEP_ALIVE = 75  # seconds: more than most proxies keep an idle connection, so that they close it first


class _Terminated(BaseException):
    """Ends the loading, when there is no request to finish."""


def listen(settings: Settings) -> socket.socket:
    family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
    listener = socket.create_server(address, family=family)
    # Connections inherit these.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * STALL_SECONDS)
    return listener


def serve(listener: socket.socket, settings: Settings, load: Callable[[], dict[str, ServedModel]]) -> None:
    """Returns after SIGTERM, once the requests in flight are answered."""
    worker = Worker(settings.max_queue)
    app = App(settings, worker)
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            http="h11",  # unlike httptools, it bounds the size of headers
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_keep_alive=_KEEP_ALIVE,
        )
    )

    def answer() -> None:
        try:
            server.run([listener])
        finally:
            worker.stop()

    host, port, *_ = listener.getsockname()
    http = threading.Thread(target=answer, name="http", daemon=True)
    signal.signal(signal.SIGTERM, _terminate)
    try:
        _announce(host, port, settings.token)
        http.start()
        models = load()
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        warnings.filterwarnings("ignore", ".* keeps being traced again")  # the clients choose the shapes
        app.models = models
        print(f"ready: {', '.join(models)}", flush=True)
        worker.run()
    except _Terminated:
        return
    if not server.should_exit:
        raise RuntimeError("the HTTP server stopped")


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


def _announce(host: str, port: int, token: bytes | None) -> None:
    print(f"listening on http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
    if token is None and not ipaddress.ip_address(host).is_loopback:
        print(f"warning: anyone who reaches {host} can use the models; set FUSEGL_TOKEN", file=sys.stderr)
