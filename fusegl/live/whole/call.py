"""Traces one call of a function."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fusegl.errors import DeviceError, TraceError
from fusegl.ir.graph import Graph
from fusegl.ir.line import Line
from fusegl.ir.primitives import Input
from fusegl.live.backoff import Backoff
from fusegl.live.whole.collecting import Results
from fusegl.live.whole.guards import Guard
from fusegl.live.whole.hooks import HOOKS
from fusegl.live.whole.outside import Outside
from fusegl.live.whole.results import Output
from fusegl.live.whole.rolling.choices import Choices
from fusegl.passes.markers import without_markers
from fusegl.passes.prune import prune
from fusegl.trace import recording, trees
from fusegl.trace.arguments import Arguments, is_contiguous
from fusegl.trace.floats import HostNumber
from fusegl.trace.recording import Recording, builder, refuse
from fusegl.trace.tape import Slot, Tape
from fusegl.trace.tracer import Tracer

SMALL = 16 << 10  # bytes of a captured array that are faster to compare at each call than to bind
CHANGES_CONTAINER = (
    "The function changes a list, dict or dataclass that it was given. Build a new one, and return it."
)
_ROLLING = "Write it as a `for` loop over a range or an array, with no `break`."


@dataclass(frozen=True)
class Trace:
    graph: Graph
    tape: Tape
    guards: list[Guard] = field(default_factory=list)
    snapshots: list[Guard] = field(default_factory=list)  # the guards that compare an array's contents
    outputs: list[Output] = field(default_factory=list)
    result: Any = None  # what the function returned, with the classes of `results.py` for its leaves
    doubt: str = ""  # as in `Recording`
    captured_inputs: list[Any] = field(default_factory=list)  # the graph takes them after the arguments
    captured_arrays: list[np.ndarray] = field(default_factory=list)  # all that it reads
    has_rolled: bool = False
    has_transformed: bool = False


class Refusal(NamedTuple):
    """Why there is no whole plan, as long as the guards hold."""

    line: Line | None
    message: str
    guards: list[Guard]
    hooking: Backoff | None = None  # for a long loop: hooks slow it, so they have to lead to shaders at once


def trace(
    function: Callable[..., Any], arguments: Arguments, *, captures_vary: bool = False, rolls: bool = True
) -> Trace:
    """Small captured arrays become constants, unless they are known to vary."""
    tracing = _Tracing(function, arguments, 0 if captures_vary else SMALL, rolls)
    try:
        return tracing.run(insists=True)
    except TraceError:
        if not tracing.outside.inputs:
            raise
    # A captured mask, say, gives a shape only as a constant.
    return _Tracing(function, arguments, math.inf, rolls).run(insists=True)


def attempt(function: Callable[..., Any], arguments: Arguments, *, captures_vary: bool) -> Trace | Refusal:
    """As `trace`, for a call that can be live instead. It gives up on long loops that it can't roll."""
    tracing = _Tracing(function, arguments, 0 if captures_vary else SMALL, rolls=True)
    try:
        return tracing.run(insists=False)
    except TraceError as error:
        # Its frames hold the stand-ins, and they the recording, which holds it: the arguments would linger.
        found = refusal(error.with_traceback(None), tracing.outside.guards)
    if found.message != recording.TOO_LONG:
        return found
    line, remedy = found.line, _ROLLING
    if failures := list(tracing.choices.failures.values()):
        line, remedy = failures[-1].line or line, f"Avoid this in the loop: {failures[-1].reason}."
    return Refusal(line, f"{recording.TOO_LONG} {remedy}", found.guards, hooking=Backoff(1))


def unrolled(
    function: Callable[..., Any], arguments: Arguments, error: Exception, *, captures_vary: bool
) -> Trace | None:
    """For a rolled plan that has raised this. Python may catch it, or not have the limit."""
    is_our_limit = isinstance(error, TraceError | OverflowError)  # any other error is likely to come again
    tracing = _Tracing(function, arguments, 0 if captures_vary else SMALL, rolls=False)
    try:
        return tracing.run(insists=is_our_limit)
    except TraceError:
        return None


def refusal(error: Exception, guards: list[Guard]) -> Refusal:
    return Refusal(getattr(error, "line", None), str(error).partition("\n  at ")[0], guards)


class _Tracing:
    """Traces again and again, until the loops that can be rolled are, and the others unrolled."""

    outside: Outside  # of the last trace

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, largest_constant: float, rolls: bool
    ) -> None:
        self._function, self._arguments, self._largest_constant = function, arguments, largest_constant
        self.choices = Choices(rolls)

    def run(self, *, insists: bool) -> Trace:
        function, arguments, choices = self._function, self._arguments, self.choices
        start = first_line(function) or Line("", 0)
        while True:
            choices.start()
            current = Recording(arguments.floats, start, package_of(function), _trace.__code__)
            current.outside = self.outside = Outside(len(arguments.arrays), self._largest_constant)
            current.choices, current.hooks, current.insists = choices, HOOKS, insists
            try:
                return _trace(function, arguments, current)
            except DeviceError:
                raise
            except Exception as error:
                if not choices.learn(error, current.is_too_long, insists):
                    raise


def _trace(function: Callable[..., Any], arguments: Arguments, current: Recording) -> Trace:
    outside = current.outside
    current.graph.names = dict(enumerate(arguments.array_names))
    for label, value in (("the function", function), *arguments.objects):
        outside.mark(value, label)
    with recording.recorded(current):
        inputs = [_input(position, array) for position, array in enumerate(arguments.arrays)]
        numbers = [HostNumber(Slot(position)) for position in range(len(arguments.floats))]
        args, kwargs = arguments.replaced(inputs, numbers)
        given = arguments.traced_values(args, kwargs)
        before = identities(given)
        outside.copies = {id(each) for each in trees.branches(given) if not isinstance(each, tuple)}
        try:
            returned = HOOKS.call(function, *args, **kwargs)()
        except Exception:
            if not current.refusal:
                raise
        if current.choices.open:
            refuse("An error has left a rolled loop.")
        if current.refusal:  # whatever the function has made of it
            raise current.refusal
        if identities(given)[0] != before[0]:
            raise refuse(CHANGES_CONTAINER)
        results = Results(current.graph, inputs, outside, returned, given)
    arrays = [array for array, _ in outside.lifted.values() if isinstance(array, np.ndarray)]
    return Trace(
        _pruned(current),
        current.tape,
        outside.guards,
        outside.snapshots,
        results.outputs,
        results.pattern,
        current.doubt,
        outside.inputs,
        arrays,
        current.choices.has_rolled,
        current.has_transformed,
    )


def _pruned(current: Recording) -> Graph:
    """Rolling and transforming leave many nodes that nothing needs."""
    full = current.graph
    if not current.choices.rolled and not current.has_transformed:
        return full
    graph = without_markers(full) if current.has_transformed else prune(full)
    graph.call_times = full.call_times
    if origins := graph.origins:
        graph.call_of = {origins[old.id]: call for old, call in full.call_of.items() if old.id in origins}
    graph.origins = {}
    return graph


def first_line(function: Callable[..., Any]) -> Line | None:
    """For a function without code, the user's line that calls it."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return Line(code.co_filename, code.co_firstlineno) if code else recording.user_line()


def package_of(function: Callable[..., Any]) -> str:
    """Its code counts as the user's own, even if it is installed."""
    return (getattr(inspect.unwrap(function), "__module__", None) or "").partition(".")[0]


def identities(tree: Any) -> tuple[Any, list[Any]]:
    """Which objects it holds; and the leaves, so that their ids stay their own."""
    return trees.describe(tree, id), trees.leaves(tree)


def _input(position: int, array: Any) -> Tracer:
    node = builder().add(Input(position), (), array.shape, array.dtype)
    return Tracer(
        node, scalar=isinstance(array, np.generic), dtype=array.dtype, contiguous=is_contiguous(array)
    )
