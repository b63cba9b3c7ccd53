"""The trace in progress on this thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from fusegl.errors import TraceError
from fusegl.ir import dtypes
from fusegl.ir.builder import Builder
from fusegl.ir.graph import Node
from fusegl.ir.index import Index
from fusegl.ir.line import Line
from fusegl.ir.primitives import Cast, Check, Constant, Loop, Primitive
from fusegl.ir.shape import Shape
from fusegl.trace.lines import innermost_line
from fusegl.trace.tape import Tape

MOVE_OUT = "Compute that part outside the jitted function, and pass in the result."
TOO_LONG = "A long Python loop that can't be rolled would take too long to compile."
_FEW_STEPS, _MOST_STEPS, _MOST_NODES = 64, 10_000, 2000


class _Thread(threading.local):
    recording: "Recording | None" = None


thread = _Thread()


class PendingCheck(NamedTuple):
    """One in a loop's body, which the loop carries to its end."""

    bad: Node
    error: type[Exception]
    message: str
    line: Line | None


class IndexTest(NamedTuple):
    """A test of a loop's index, which its iterations answer differently."""

    outcomes: np.ndarray
    period: int  # a guess

    @property
    def repeats(self) -> bool:
        outcomes, period = self
        return len(outcomes) >= 2 * period and np.array_equal(outcomes[period:], outcomes[:-period])


class Condition(NamedTuple):
    """That of a branch whose side is being traced."""

    holds: Node
    began: int  # on the storages' clock


@dataclass
class OpenLoop:
    """A loop whose body is being traced."""

    loop: Loop
    began: int  # on the storages' clock
    written: dict[Any, Node] = field(default_factory=dict)  # older storages, and what they held before
    checks: list[PendingCheck] = field(default_factory=list)
    # For a rolled Python loop of a known length:
    index: str = ""  # the variable in its index's bounds
    length: int = 0
    tests: list[IndexTest] = field(default_factory=list)
    lookbacks: dict[int, int] = field(default_factory=dict)  # by a list's id, how many last items are read

    def look_back(self, identity: int, depth: int) -> None:
        self.lookbacks[identity] = max(depth, self.lookbacks.get(identity, 0))


class _Builder(Builder):
    """Notes the user's line on each node, and refuses a dtype that shaders don't have."""

    def __init__(self) -> None:
        super().__init__()
        self._constants: dict[Constant, Node] = {}  # so that a dump lists each once
        self._has_complex = False

    def add(self, op: Primitive, args: tuple[Node, ...], shape: Shape, dtype: np.dtype) -> Node:
        if self._has_complex or dtype.kind == "c":
            self._has_complex = True
            _require_lowering(op, args, dtype)
        if type(op) is not Constant:
            return self.graph.add(op, args, shape, supported(dtype), user_line())
        if op not in self._constants:
            self._constants[op] = self.graph.add(op, args, shape, supported(dtype), user_line())
        return self._constants[op]


def _require_lowering(op: Primitive, args: tuple[Node, ...], dtype: np.dtype) -> None:
    takes_complex = any(arg.dtype.kind == "c" for arg in args)
    if (takes_complex or dtype.kind == "c") and not op.takes_complex:
        raise unsupported(f"This use of complex numbers ({op.label})")
    if takes_complex and isinstance(op, Cast) and dtype.kind not in "bc":
        raise loses_imaginary_part(dtype)


class Recording:
    outside: Any  # what the hooks know of the function's surroundings
    choices: Any  # and of the loops to roll
    hooks: Any
    demand: Any = None  # if it serves only one call, a `Demand`

    def __init__(
        self, floats: list[float], start: Line | None, package: str = "", entry: CodeType | None = None
    ) -> None:
        self.builder = _Builder()
        self.graph = self.builder.graph
        self.tape = Tape(floats, user_line)
        self.start = start  # for a node that comes from no line of the user's
        self.package, self.entry = package, entry  # as for `innermost_line`
        self.refusal: TraceError | None = None
        self.doubt = ""  # why the plan may differ from NumPy in a corner, so that a call that can be live is
        self.errstate = np.geterr()
        self.values: dict[Node, np.ndarray] = {}  # of the nodes that Python has needed
        self.loops: list[OpenLoop] = []  # the outermost first
        self.masks: dict[Index, Node] = {}  # for the slices of each length that changes
        self.conditions: list[Condition] = []
        self.side = True  # of the branch that is about to run
        self.read_only_before = 0  # on the storages' clock, while a loop's condition is traced
        self.has_transformed = False  # by `grad`, `vmap` or their kin
        self.is_differentiated = False  # what is being traced now
        self.mapped_since = 0  # on the storages' clock, while the function of a `vmap` is traced
        self.checks: list[PendingCheck] | None = None  # those outside loops, held by a transformation
        self.insists = True  # on one plan, however long that takes
        self.is_too_long = False  # it has given up
        self._steps = self._undone_nodes = 0

    @property
    def loop(self) -> Loop | None:
        """The innermost one whose body is being traced."""
        return self.loops[-1].loop if self.loops else None

    def spend(self, steps: int) -> None:
        """Counts the iterations of Python's loops."""
        self._steps += steps
        is_unrolled = self._steps > _FEW_STEPS and self.spent()[1] > _MOST_NODES
        is_long = is_unrolled or self._steps > _MOST_STEPS
        if is_long and (not self.insists or self.choices.could_roll_more):
            self.is_too_long = not self.refusal
            raise refuse(TOO_LONG)

    def spent(self) -> tuple[int, int]:
        return self._steps, len(self.graph.nodes) - self._undone_nodes

    def refund(self, spent: tuple[int, int]) -> None:
        """All that has been traced since then is undone."""
        self._steps, self._undone_nodes = spent[0], len(self.graph.nodes) - spent[1]


@contextmanager
def recorded(recording: Recording | None) -> Iterator[None]:
    outer, thread.recording = thread.recording, recording
    try:
        yield
    finally:
        thread.recording = outer


def active() -> Recording:
    if thread.recording is None:
        raise escaped()
    return thread.recording


def user_line() -> Line | None:
    """The innermost line of the user's that is being traced."""
    if current := thread.recording:
        return innermost_line(current.package, current.entry) or current.start
    return innermost_line("")


def refuse(message: str, line: Line | None = None) -> TraceError:
    """The error to raise. The trace remembers it, in case the function catches it and carries on."""
    line = line or user_line()
    error = TraceError(f"{message}\n  at {line}" if line else message)
    error.line = line
    if thread.recording and not thread.recording.refusal:
        thread.recording.refusal = error
    return error


def unsupported(what: str) -> TraceError:
    return refuse(f"{what} can't be traced. {MOVE_OUT}")


def shaped_by_data(what: str) -> TraceError:
    return refuse(
        f"{what} can't be traced, as its shape depends on the data. Keep the full shape, with "
        "np.where(mask, a, b) or where=mask, or do that part outside the jitted function."
    )


def loses_imaginary_part(dtype: np.dtype) -> TraceError:
    """NumPy warns of such a cast. And a function of ours that makes one was written for reals."""
    return refuse(f"Complex numbers can't be traced here, where they would become {dtype}. Use .real.")


def escaped() -> TraceError:
    return refuse(
        "a traced value was used outside the call, or the thread, that traced it. "
        "Return it from the jitted function instead of keeping it."
    )


def supported(dtype: np.dtype) -> np.dtype:
    """`dtype` in native byte order."""
    if dtype in dtypes.NATIVE:
        return dtype
    if not dtypes.is_supported(dtype):
        raise refuse(f"dtype {dtype} is not supported. fusegl computes with {dtypes.SUPPORTED_NAMES}.")
    return dtypes.native(dtype)


def builder() -> Builder:
    return active().builder


def apply(name: str, *args: Node, dtype: np.dtype | None = None) -> Node:
    return builder().apply(name, *args, dtype=dtype)


def compare(name: str, *args: Node) -> Node:
    return builder().compare(name, *args)


def cast(node: Node, dtype: np.dtype, shape: Shape | None = None) -> Node:
    return builder().cast(node, dtype, shape)


def constant(value: Any, dtype: np.dtype) -> Node:
    return builder().constant(value, supported(dtype))


def integer(number: int) -> Node:
    return builder().integer(number)


def require_none(bad: Node, error: type[Exception], message: str, line: Line | None = None) -> None:
    """Makes the call raise `error` if `bad` is true anywhere."""
    current, line = active(), line or user_line()
    for condition in current.conditions:
        bad = apply("bitwise_and", bad, condition.holds)
    pending = current.loops[-1].checks if current.loops else current.checks
    if pending is not None:
        pending.append(PendingCheck(bad, error, message, line))
    else:
        current.graph.add(Check(error, message), (bad,), bad.shape, dtypes.BOOL, line)


def require_between(node: Node, low: int, stop: int, error: type[Exception], message: str) -> None:
    """Compares in the node's own dtype, as narrowing could bring a bad index into range."""
    limits, bad = np.iinfo(node.dtype), []
    if low > limits.min:
        bad.append(apply("less", node, constant(low, node.dtype), dtype=dtypes.BOOL))
    if stop <= limits.max:
        bad.append(apply("greater_equal", node, constant(stop, node.dtype), dtype=dtypes.BOOL))
    if bad:
        require_none(apply("bitwise_or", *bad) if bad[1:] else bad[0], error, message)
