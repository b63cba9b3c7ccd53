"""`fusegl serve`: loads the targets, and hands them to the server."""

import logging
import os
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusegl.api.plan import Plan
from fusegl.cli import outputs, targets
from fusegl.cli.calls import Call
from fusegl.cli.mistakes import Mistake, explain, failing_to
from fusegl.cli.models import ModelTarget
from fusegl.cli.progress import Progress
from fusegl.errors import DeviceError
from fusegl.serve import signatures
from fusegl.serve.models import Models, ServedFunction, ServedModel, ServedOnnx
from fusegl.serve.restarts import store
from fusegl.serve.restarts.originals import Originals
from fusegl.serve.restarts.reads import Changed
from fusegl.serve.settings import Settings
from fusegl.trace.arguments import Arguments

_KEEP = "keep a copy of the models in a temporary file (TMPDIR chooses its folder)"


def serve(options: Namespace) -> int:
    try:
        from fusegl.serve import server
    except ModuleNotFoundError:
        raise Mistake('the server needs the extra "serve": pip install ".[serve]"') from None
    named = _by_name(options.targets)
    settings = Settings(
        host=options.host,
        port=options.port,
        max_body=options.max_body,
        max_queue=options.max_queue,
        max_memory=options.max_memory,
        timeout=options.timeout,
        report=options.report,
        no_token=options.no_token,
        token=_token(),
    )
    with failing_to(f"listen on {options.host}:{options.port}"):
        listener = server.listen(settings)
    with listener:
        with failing_to(_KEEP):
            file = store.create()
        load = partial(
            _load, named, store.Store(file), options.device, options.require_gpu, options.max_memory
        )
        with file:
            server.serve(listener, settings, load)
    return 0


def _by_name(words: list[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for word in words:
        name = Path(word).stem if targets.is_model(word) else word.rpartition(":")[2].rpartition(".")[2]
        if name in named:
            raise Mistake(f"{named[name]} and {word} would both be named {name!r}")
        named[name] = word
    return named


def _token() -> bytes | None:
    if (token := os.environ.get("FUSEGL_TOKEN")) is None:
        return None
    if not token.strip():
        raise Mistake("FUSEGL_TOKEN is empty: give it a value, or unset it to serve without a token")
    return os.fsencode(token.strip())  # one read from a file often ends in a newline


def _load(
    named: dict[str, str], kept: store.Store, device: str | None, require_gpu: bool, max_memory: int
) -> Models:
    """In the worker process, each time that it starts."""
    originals, functions, models, lost = Originals(kept), {}, {}, {}

    @contextmanager
    def or_lost(name: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit, Changed) as error:
            cause = str(error) if isinstance(error, Changed) else explain(error)
            if "started" not in kept or isinstance(error, DeviceError):
                raise Mistake(cause) from None  # here, as a traceback can't leave the process
            logging.getLogger("fusegl").error("%s is no longer served: %s", name, cause)
            lost[name] = cause

    with Progress():
        for name, target in named.items():
            with or_lost(name):
                functions[name] = _function(target, device, kept, originals)
        for name, function in functions.items():  # once all are loaded, as one may change another's data
            with or_lost(name):
                if not isinstance(function, ModelTarget):
                    originals.check_function(name, function)
                models[name] = _model(name, named[name], function, require_gpu, max_memory)
    kept["started"] = True
    warnings.filterwarnings("ignore", ".* keeps being traced again")  # the clients choose the shapes
    return Models(models, lost)


def _function(target: str, device: str | None, kept: store.Store, originals: Originals) -> Any:
    if targets.is_model(target):
        return _onnx(target, device, kept)
    with originals.loading(target):
        return targets.load(target, device, originals.source)


def _onnx(path: str, device: str | None, kept: store.Store) -> ModelTarget:
    if ("onnx", path) in kept:
        return kept["onnx", path]
    model = ModelTarget(path, device)
    with failing_to(_KEEP):
        kept["onnx", path] = model
    return model


def _model(name: str, target: str, function: Any, require_gpu: bool, max_memory: int) -> ServedModel:
    onnx = function._model if isinstance(function, ModelTarget) else None
    jitted = onnx._jitted if onnx else function
    device = jitted._device_for(Arguments(jitted._parameters, (), {}))
    if require_gpu and device.software:
        raise Mistake(
            f"--require-gpu is set, and {name} would run on the software renderer {device.renderer}"
        )
    with failing_to(f"serve {target}"):
        if onnx:
            onnx._on(device)  # the weights
        signature = (
            signatures.OnnxSignature(onnx, function.declared())
            if onnx
            else signatures.FunctionSignature(function)
        )
    named = partial(_named, function)
    if isinstance(signature, signatures.OnnxSignature):
        return ServedOnnx(signature, function, named, max_memory)
    if not function._options.fullgraph:
        return ServedFunction(signature, function, named, max_memory)
    return ServedModel(signature, function, named, max_memory)


def _named(function: Any, arguments: signatures.Call, returned: Any, plan: Plan | None) -> outputs.Results:
    if returned is not None:
        return outputs.named(returned)
    call = Call(*arguments)
    if plan:
        return outputs.named(call.written_by(function, plan))
    # Any may have been written, and the names of the outputs mustn't depend on the values.
    return {name: value for name, value in call.by_name(function).items() if isinstance(value, np.ndarray)}
