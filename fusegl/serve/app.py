"""The routes. They run on the event loop, so nothing here may take long."""

import asyncio
import hmac
import json
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from fusegl.serve import bodies, protocol
from fusegl.serve.metrics import Metrics
from fusegl.serve.models import ServedModel
from fusegl.serve.refusals import Refusal, cause
from fusegl.serve.settings import Settings
from fusegl.serve.signatures import Call
from fusegl.serve.worker import Worker

_LIVE, _READY = "/v2/health/live", "/v2/health/ready"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}
_LONGEST_CAUSE = 2000  # it may quote the client
_SHORT = 16 << 10  # bytes of JSON that take less time than a change of thread


class App:
    def __init__(self, settings: Settings, worker: Worker) -> None:
        self.models: dict[str, ServedModel] | None = None  # until they are loaded
        self._settings, self._worker, self._metrics = settings, worker, Metrics(worker)
        self._coder = ThreadPoolExecutor(1)  # just one, as parsed JSON is many times the size of its text
        self._about = {
            "name": "fusegl",
            "version": _version(),
            "extensions": ["binary_tensor_data", "model_configuration"],
        }
        routes = [
            Route("/v2", self._server_metadata),
            Route(_LIVE, self._live),
            Route(_READY, self._ready),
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
        try:
            self._authorise(Request(scope))
            return await self._router(scope, receive, send)
        except Refusal as refusal:
            response = _error(str(refusal), refusal.status)
            refusal.__traceback__ = refusal.__context__ = None  # else a cycle keeps the request's tensors
        except HTTPException as error:
            problem = f"{error.detail}: {scope['method']} {scope['path']}"
            response = _error(problem, error.status_code, error.headers)
        except Exception as error:
            logging.getLogger("fusegl").exception("%r failed", scope["path"])
            response = _error(cause(error), 500)
        return await response(scope, receive, send)

    def _authorise(self, request: Request) -> None:
        if self._settings.token is not None and request.scope["path"] not in (_LIVE, _READY):
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            matches = hmac.compare_digest(token.encode("latin-1").strip(), self._settings.token)
            if not matches or scheme.lower() != "bearer":
                raise Refusal("this needs the server's token, as `Authorization: Bearer TOKEN`", 401)

    def _loaded(self) -> dict[str, ServedModel]:
        if self.models is None:
            raise Refusal("the models are still loading", 503)
        return self.models

    def _model(self, request: Request) -> ServedModel:
        models, name = self._loaded(), request.path_params["name"]
        if name not in models:
            raise Refusal(f"there is no model {name!r}. The models are {', '.join(models)}", 404)
        if request.path_params.get("version", protocol.VERSION) != protocol.VERSION:
            raise Refusal(f"{name} has only the version {protocol.VERSION}", 404)
        return models[name]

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
        return _json(self._model(request).metadata())

    async def _config(self, request: Request) -> Response:
        return _json(self._model(request).config())

    async def _model_ready(self, request: Request) -> Response:
        return _json({"name": self._model(request).name, "ready": True})

    async def _report(self, request: Request) -> Response:
        model = self._model(request)
        with self._worker.place():
            return HTMLResponse(await self._worker.do(model.report))

    async def _inference(self, request: Request) -> Any:
        """Returns what does the work, as a request keeps its place until its answer is sent."""
        return partial(self._infer, request)

    async def _infer(self, request: Request, scope: Scope, receive: Receive, send: Send) -> None:
        start, name, status = time.perf_counter(), "", 500
        try:
            model = self._model(request)
            name = model.name
            with self._worker.place():
                await bodies.reply(send, await self._answer(model, request))
            status = 200
        except Refusal as refusal:
            status = refusal.status
            raise
        finally:
            self._metrics.record(name, status, time.perf_counter() - start)

    async def _answer(self, model: ServedModel, request: Request) -> protocol.Answer:
        max_body, max_memory = self._settings.max_body, self._settings.max_memory
        body = await bodies.receive(request, max_body)

        def decode() -> tuple[protocol.Inference, Call]:
            inference = protocol.decode(body.plain(max_body), body.json_length)
            return inference, model.signature.bind(inference.inputs)

        is_short = body.window is None and (body.json_length or len(body.data)) <= _SHORT
        inference, call = decode() if is_short else await self._aside(decode)
        outputs = await self._worker.do(partial(model.infer, inference.inputs, call, max_memory))
        encode = partial(protocol.encode, model.name, inference, outputs, max_memory)
        as_text = [name for name, is_binary in protocol.choose(inference, outputs).items() if not is_binary]
        is_short = sum(outputs[name].size for name in as_text) * protocol.TEXT_BYTES <= _SHORT
        return encode() if is_short else await self._aside(encode)

    async def _aside(self, work: Callable[[], Any]) -> Any:
        """Not on the worker, so that a bad request is refused even during a compile."""
        return await asyncio.wrap_future(self._coder.submit(work))


def _json(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # Escaped to ASCII, as a client's names may not be valid Unicode.
    return Response(json.dumps(content), status, headers, "application/json")


def _error(problem: str, status: int, headers: Mapping[str, str] | None = None) -> Response:
    return _json({"error": problem[:_LONGEST_CAUSE]}, status, headers or _HEADERS.get(status))


def _version() -> str:
    try:
        return version("fusegl")
    except PackageNotFoundError:  # a checkout that isn't installed
        return "unknown"
