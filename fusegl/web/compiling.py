"""Traces a function, and compiles it for any WebGL2 context. It opens no device."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fusegl.api.options import Options
from fusegl.api.rolled_loops import may_do_without_float64, rolled_loops
from fusegl.artifact import ALARMS
from fusegl.codegen.arithmetic import flushed_dtypes
from fusegl.codegen.compilation import Compilation
from fusegl.compile import compile_kernels, into_kernels, optimize, twinned
from fusegl.errors import LimitError, TraceError
from fusegl.fusion.underflow import Watching
from fusegl.ir.composites.library import LibraryFunction
from fusegl.ir.dtypes import FLOAT64
from fusegl.ir.graph import Graph
from fusegl.ir.primitives import Check, HostCall
from fusegl.limits import Limits, Workaround
from fusegl.live.whole import call as whole
from fusegl.live.whole.call import Trace
from fusegl.trace import tracer, trees
from fusegl.trace.arguments import Arguments
from fusegl.trace.operands import as_node
from fusegl.trace.recording import refuse
from fusegl.trace.tracer import Lazy, Tracer
from fusegl.trace.transforms.calls import Function, Transformed

_ALWAYS = frozenset([(Workaround.OPAQUE, "f32"), (Workaround.SUBNORMAL, "f32")])
# The least that WebGL2 allows, but for the side, which the runner checks for each texture.
_EXACT = Limits(
    software=False,
    float64=False,
    glsl="300 es",
    workarounds=_ALWAYS,
    side=8192,
    targets=4,
    textures=16,
    array_bytes=1 << 30,
)
# The runner takes the first for which its device passes the self-test.
VARIANTS = _EXACT, replace(_EXACT, workarounds=_ALWAYS | {(Workaround.CORRECTED, "f32")})
Program = list[Compilation]  # one for each of them


class _Exported(Transformed):
    """Each of its results is an array of its own, as JavaScript has no views."""

    def traced(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def own(leaf: Any) -> Any:
            if issubclass(type(leaf), Tracer | Lazy | np.ndarray | np.generic):
                return Tracer(as_node(leaf), scalar=tracer.is_scalar(leaf))
            return leaf

        before = whole.identities((args, kwargs))
        result = function(*args, **kwargs)
        if whole.identities((args, kwargs))[0] != before[0]:
            raise refuse(whole.CHANGES_CONTAINER)
        return trees.rebuild(result, own)


def compiled(
    name: str, function: Function, arguments: Arguments, options: Options
) -> tuple[Trace, list[Program]]:
    """A second program has the twin, for the calls in which a chain may have magnified an underflow."""
    exported = _Exported(function, "export")
    trace = whole.trace(exported, arguments)
    if rolled_loops(trace.graph) and _may_give_up(trace.graph):
        with suppress(TraceError):
            trace = whole.trace(exported, arguments, rolls=False)
    try:
        return trace, _for_webgl(name, trace.graph, options)
    except (TraceError, LimitError) as error:
        # Python's floats are float64 in a rolled loop, and the runner's in an unrolled one.
        if not rolled_loops(trace.graph) or not may_do_without_float64(trace.graph):
            raise
        try:
            trace = whole.trace(exported, arguments, rolls=False)
        except TraceError:
            raise error from None
    return trace, _for_webgl(name, trace.graph, options)


def _may_give_up(graph: Graph) -> bool:
    """Whether a check would leave the call to Python, which a browser hasn't."""
    return any(issubclass(check.op_as(Check).error, TraceError) for check in graph.checks)


def _for_webgl(name: str, traced: Graph, options: Options) -> list[Program]:
    graph = optimize(traced, options.fuse)
    _require_shaders(graph)
    wide = [node for node in graph.nodes if node.dtype == FLOAT64]
    if wide and options.precision != 32:
        raise refuse(
            f"{name} needs float64, which WebGL2 lacks. Use float32, or give jit precision=32.",
            next((node for node in wide if node.args), wide[0]).line,
        )

    def variants(graph: Graph, watching: Watching) -> Program:
        fused = [into_kernels(graph, limits, fused=options.fuse) for limits in VARIANTS]
        for each in fused:
            _require_shaders(each.graph)
        return [compile_kernels(name, traced, each, doubles=False, watching=watching) for each in fused]

    # A browser can't compile the function again, so it tracks from the start, and brings its twin along.
    tracking = Watching(not options.flush_to_zero, ALARMS)
    first = tracking.for_growth(graph, flushed_dtypes(_EXACT, False))
    if first == tracking:
        return [variants(graph, tracking)]
    twin = variants(twinned(graph, _EXACT, doubles=False), tracking)
    return [twin] if first.seeds else [variants(graph, first), twin]


def _require_shaders(graph: Graph) -> None:
    for node in graph.nodes:
        if isinstance(node.op, LibraryFunction | HostCall):
            raise refuse(
                f"{node.label} can't be exported, as it runs on the host. {node.op.reason}", node.line
            )
