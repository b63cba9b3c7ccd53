"""`fusegl.export`."""

import base64
import hashlib
import inspect
import os
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from string import Template
from types import FunctionType
from typing import Any

import numpy as np

from fusegl import progress
from fusegl.api import selftest
from fusegl.api.array import Array
from fusegl.api.jitted import Jitted
from fusegl.api.options import Options
from fusegl.compile import compile_alone
from fusegl.ir.dtypes import FLOAT32
from fusegl.live.members import is_ours
from fusegl.report.files import replacing
from fusegl.trace import trees
from fusegl.trace.arguments import Arguments, Parameters
from fusegl.web import bundling, interface
from fusegl.web.compiling import VARIANTS, compiled
from fusegl.web.data import VERSION, Json, Tables, artifact_data
from fusegl.web.numbers import Numbers
from fusegl.web.page import page

SUFFIXES = ".js", ".mjs", ".html"
_MAGIC = b"FGLW"
_INLINE = 64 << 10  # bytes of constants, past which they go in a file of their own
_SELF_TEST_VALUES = 128  # for each trial
_ARRAYS = np.ndarray, np.memmap, Array


def export(fn: Callable[..., Any], path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
    """Writes `fn` for a browser with WebGL2: as an ES module if `path` ends in .js, or as a page if in .html.

    The arguments, for which `Spec`s may stand, give the shapes and dtypes. Floats stay run-time values.
    """
    target = Path(path)
    if target.suffix.lower() not in SUFFIXES:
        raise ValueError(
            f"a function is exported as {', '.join(SUFFIXES)}, and {os.fspath(path)!r} is none of them"
        )
    if not callable(fn):
        raise TypeError(f"export takes a function, and was given {fn!r}")
    with progress.shown(is_new=True):
        write(files(fn, target, args, kwargs))


def write(contents: dict[Path, bytes]) -> None:
    """The first is the file that the user has named."""
    for path in list(contents)[1:]:
        _require_ours(path)
    with ExitStack() as stack:  # none takes its place until all are whole
        for path, content in contents.items():
            stack.enter_context(replacing(path)).write(content)


def files(
    fn: Any,
    path: Path,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    precision: int | None = None,
    flush_to_zero: bool = False,
) -> dict[Path, bytes]:
    own = fn.func if isinstance(fn, partial) and hasattr(fn, "lower") else fn  # a jitted method
    options, static = (own._options, own._parameters.static) if isinstance(own, Jitted) else (Options(), ())
    options = replace(
        options,
        precision=precision or options.precision,
        flush_to_zero=flush_to_zero or options.flush_to_zero,
    )
    name = getattr(fn, "_name", None) or getattr(fn, "__name__", None) or path.stem
    if is_ours(fn) and hasattr(fn, "inputs"):
        args, kwargs = (), _model_inputs(fn, args, kwargs)
    arguments = Arguments(Parameters(fn, static), _apart(args), _apart(kwargs))
    trace, programs = compiled(name, fn, arguments, options)
    numbers, tables = Numbers(trace.tape, arguments.float_names), Tables()
    captured = dict(enumerate(trace.captured_inputs, len(arguments.arrays)))
    variants: list[Json] = []
    for limits in VARIANTS:
        test = compile_alone(selftest.trials_graph(FLOAT32, _SELF_TEST_VALUES), limits)
        variants.append({"test": artifact_data(test, tables, {}, numbers.of)})
    for variant, *compilations in zip(variants, *programs, strict=True):
        main, *twin = (artifact_data(each._artifact, tables, captured, numbers.of) for each in compilations)
        variant["main"] = main | {"twin": twin[0]} if twin else main
    data: Json = {
        "version": VERSION,
        "name": name,
        "parameters": interface.parameters(fn, arguments),
        "result": interface.result(trace, numbers),
        "written": interface.written(trace, arguments),
        "numbers": numbers.steps,
        "test": {"count": _SELF_TEST_VALUES, "trials": selftest.trials_data()},
        "texts": list(tables.texts),
        "variants": variants,
    }
    is_page, weights = path.suffix.lower() == ".html", bytes(tables.weights)
    if is_page or len(weights) <= _INLINE:
        beside, data["weights"] = {}, base64.b64encode(weights).decode()
    else:
        head = _MAGIC + struct.pack("<I", VERSION) + hashlib.sha256(weights).digest()[:8]
        beside = {path.with_suffix(".bin"): head + weights}
        data["file"] = {
            "name": path.with_suffix(".bin").name,
            "head": list(head),
            "size": len(head + weights),
        }
    if is_page:
        return {path: page(data, _summary(fn), arguments, programs[0][0]).encode()}
    types = Template(bundling.asset("module.d.ts")).substitute(interface.declarations(data))
    suffix = ".d.mts" if path.suffix.lower() == ".mjs" else ".d.ts"
    beside[path.with_suffix(suffix)] = (bundling.SIGNATURE + types).encode()
    return {path: bundling.module(data).encode(), **beside}


def _require_ours(path: Path) -> None:
    """Another file of that name may be a model's own weights."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        if not file.read(64).startswith((_MAGIC, bundling.SIGNATURE.strip().encode())):
            raise FileExistsError(
                f"{path} would be replaced, and is from no export. Export under another name."
            )


def _model_inputs(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """By keyword, in the model's own order."""
    if len(args) > len(model.inputs) or not kwargs.keys().isdisjoint(model.inputs[: len(args)]):
        raise TypeError(f"{model._name} takes each of {', '.join(model.inputs)} once, and was given more")
    given = dict(zip(model.inputs, args, strict=False)) | kwargs
    return {name: given[name] for name in model.inputs if name in given} | given


def _apart(tree: Any) -> Any:
    """One example may stand for several arguments, which the browser then gives arrays of their own."""
    return trees.rebuild(tree, lambda leaf: np.array(leaf, order="C") if type(leaf) in _ARRAYS else leaf)


def _summary(fn: Any) -> str:
    """The first line of a user's docstring."""
    function = inspect.unwrap(fn)
    is_users = type(function) is FunctionType and not function.__module__.startswith(("numpy", "fusegl."))
    return (inspect.getdoc(function) or "").partition("\n")[0] if is_users else ""
