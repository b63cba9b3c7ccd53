"""The routes. They run on the event loop, so nothing here may take long."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from fusegl.serve import access, protocol
from fusegl.serve.bodies import Bodies
from fusegl.serve.child import Job
from fusegl.serve.coder import Coder
from fusegl.serve.connections import Connection
from fusegl.serve.interface import Interface
from fusegl.serve.metrics import Metrics
from fusegl.serve.models import Models
from fusegl.serve.queue import Places
from fusegl.serve.refusals import Refusal, logged
from fusegl.serve.settings import Settings
from fusegl.serve.worker import Worker

_MOST_MISLED = 65_536
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}


class App:
    def __init__(self, settings: Settings, worker: Worker, coder: Coder) -> None:
        self.models: dict[str, Interface] | None = None  # until they are loaded
        self._settings, self._worker, self._coder = settings, worker, coder
        # The addresses, each with a model, whose raw bytes may be of another kind than they would be read as.
        self._misled: dict[tuple[str, str], None] = {}
        self._bodies = Bodies(settings)
        self._places = Places(settings.max_queue)
        self._metrics = Metrics(lambda: len(self._places), lambda: worker.caches)
        self._about = {
            "name": "fusegl",
            "version": _version(),
            "extensions": ["binary_tensor_data", "model_configuration"],
        }
        routes = [
            Route("/v2", self._server_metadata),
            Route("/v2/", self._server_metadata),
            Route(access.LIVE, self._live),
            Route(access.READY, self._ready),
            Route("/metrics", self._scrape),
        ]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            routes += [
                Route(f"{model}/infer", self._inference, methods=["POST"]),
                Route(model, self._metadata),
                Route(f"{model}/config", self._config),
                Route(f"{model}/ready", self._model_ready),
                Route(f"{model}/report", self._report),
            ]
        self._router = Router(routes, redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self  # with this, the router raises its 404 and 405 instead of sending them as text
        request = Request(scope)
        Connection.of(request).renew()
        try:
            access.check(self._settings, scope["path"], request.headers)
            return await self._router(scope, receive, send)
        except Refusal as refusal:
            response = _error(refusal)
            refusal.__traceback__ = refusal.__context__ = None  # else a cycle keeps the request's tensors
        except HTTPException as error:
            problem = f"{error.detail}: {scope['method']} {scope['path']}"
            response = _error(Refusal(problem, error.status_code), error.headers)
        except Exception as error:
            response = _error(logged(f"{scope['path']!r} failed", error))
        return await response(scope, receive, send)

    def _loaded(self) -> dict[str, Interface]:
        if self.models is None:
            raise Refusal("the models are still loading", 503)
        return self.models

    def _model(self, request: Request) -> tuple[str, Interface]:
        models, name = self._loaded(), request.path_params["name"]
        if name not in models:
            raise Refusal(f"there is no model {name!r}. The models are {', '.join(models)}", 404)
        if request.path_params.get("version", protocol.VERSION) != protocol.VERSION:
            raise Refusal(f"{name} has only the version {protocol.VERSION}", 404)
        return name, models[name]

    def _described(self, request: Request) -> tuple[str, Interface]:
        """The model, of whose inputs this client is about to be told."""
        name, interface = self._model(request)
        reader = Connection.of(request).peer, name
        self._misled.pop(reader, None)
        if not interface.shows_raw_input():
            self._misled[reader] = None
        if len(self._misled) > _MOST_MISLED:
            del self._misled[next(iter(self._misled))]
        return name, interface

    @contextmanager
    def _place(self, connection: Connection) -> Iterator[None]:
        """Held from a request's last byte until its answer is ready, so never while waiting for a client."""
        with self._places.held_by(connection), connection.served():
            yield

    async def _server_metadata(self, request: Request) -> Response:
        return _json(self._about)

    async def _live(self, request: Request) -> Response:
        return _json({"live": True})

    async def _ready(self, request: Request) -> Response:
        self._loaded()
        return _json({"ready": True})

    async def _scrape(self, request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(self._metrics.registry), media_type=media_type)

    async def _metadata(self, request: Request) -> Response:
        name, interface = self._described(request)
        return _json(interface.metadata(name))

    async def _config(self, request: Request) -> Response:
        name, interface = self._described(request)
        return _json(interface.config(name))

    async def _model_ready(self, request: Request) -> Response:
        name, _ = self._model(request)
        if name in self._worker.lost:
            raise Refusal(f"{name} can't be loaded as it was at the start", 503)
        return _json({"name": name, "ready": True})

    # These two return what does the work, as they send their answers piece by piece.

    async def _report(self, request: Request) -> Any:
        return partial(self._send_report, request)

    async def _inference(self, request: Request) -> Any:
        return partial(self._infer, request)

    async def _send_report(self, request: Request, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._settings.report:
            raise Refusal("reports quote the models' source, so they need the server's flag --report", 404)
        name, _ = self._model(request)
        connection = Connection.of(request)
        async with connection.interruptible():
            with self._place(connection):
                job = Job(f"the report of {name}", Models.report, (name,))
                page = await self._worker.do(job, connection.peer)
            await self._bodies.reply(connection, send, [page], {"Content-Type": "text/html; charset=utf-8"})

    async def _infer(self, request: Request, scope: Scope, receive: Receive, send: Send) -> None:
        start, name, status = time.perf_counter(), "", 500
        connection = Connection.of(request)
        try:
            name, interface = self._model(request)
            async with connection.interruptible():
                answer = await self._answer(request, name, interface)
                await self._bodies.reply(connection, send, [answer.text, *answer.binary], answer.headers)
            status = 200
        except Refusal as refusal:
            status = refusal.status
            raise
        finally:
            self._metrics.record(name, status, time.perf_counter() - start)

    async def _answer(self, request: Request, name: str, interface: Interface) -> protocol.Answer:
        body = await self._bodies.receive(request)
        connection = Connection.of(request)
        if body.json_length == 0 and (connection.peer, name) in self._misled:
            raise Refusal(
                f"a raw binary request to {name} can't have the datatype and shape that its metadata showed, "
                "which were another request's. Send the JSON with the bytes"
            )
        with self._place(connection):
            inference, inputs = await self._coder.decode(body, interface, connection.peer)
            del body  # the inputs hold what they need of it
            job = Job(f"a request to {name}", Models.infer, (name, inference, inputs))
            outputs, ports = await self._worker.do(job, connection.peer)
            interface.learn(inputs, ports)
            return await self._coder.encode(name, inference, outputs, connection.peer)


def _json(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # Escaped to ASCII, as a client's names may not be valid Unicode.
    return Response(json.dumps(content), status, headers, "application/json")


def _error(refusal: Refusal, headers: Mapping[str, str] | None = None) -> Response:
    return _json({"error": str(refusal)}, refusal.status, headers or _HEADERS.get(refusal.status))


def _version() -> str:
    try:
        return version("fusegl")
    except PackageNotFoundError:  # a checkout that isn't installed
        return "unknown"
