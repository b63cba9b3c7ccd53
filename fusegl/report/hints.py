"""Points out what costs speed."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from fusegl.codegen.compilation import Compilation
from fusegl.fusion.cost import is_rolled, unrolled
from fusegl.fusion.group import Region, Repeat
from fusegl.fusion.reuse import product_of
from fusegl.ir.dtypes import FLOAT64, INT64, UINT64
from fusegl.ir.graph import Node
from fusegl.ir.line import Line
from fusegl.ir.primitives import Cast, Combine, DynamicIota, Scatter, View
from fusegl.limits import Limits
from fusegl.report import traffic

_SMALL = 1 << 17  # bytes that NumPy goes through in the time of a call and its dispatches
_MANY = 1024  # elements from which an op's speed matters
_SAME_KIND = 3


class Hint(NamedTuple):
    text: str
    line: Line | None = None


def hints(plan: Compilation, limits: Limits, doubles: bool, pinned: list[str], why_plain: str) -> list[Hint]:
    """For the last two, see `Origin`."""
    nodes = plan._simplified.nodes
    if plan._artifact is None:
        on_host = Hint(f"NumPy does the work on the host. {plan.kernels[0]._reason}")
        return [on_host, *list(_promotions(nodes))[:_SAME_KIND]]
    kinds = [
        _host_work(plan, why_plain),
        _promotions(nodes) if doubles else (),
        _costly_ops(plan, limits),
        _repetition(plan),
        _loops(plan._regions),
        _overheads(plan, limits, pinned),
    ]
    return [hint for kind in kinds for hint in list(dict.fromkeys(kind))[:_SAME_KIND]]


def _host_work(plan: Compilation, why_plain: str) -> Iterator[Hint]:
    if why_plain:
        yield Hint(f"With NumPy arrays the function runs undecorated, unless host_calls=False. {why_plain}")
    for kernel in plan.kernels:
        if kernel.on_host:
            text = f"{kernel._routine} runs on the host, as {kernel.name}. {kernel._reason}"
            yield Hint(text, kernel._group.first_write.line)


def _promotions(nodes: list[Node]) -> Iterator[Hint]:
    casts = [
        node
        for node in nodes
        if isinstance(node.op, Cast) and node.dtype == FLOAT64 and node.args[0].size > 1
    ]
    widened = [node for node in casts if node.args[0].dtype.kind == "f"] or casts[:1]
    for node in widened:
        yield Hint(
            f"{node.args[0].dtype} became float64 here, which doubles the bytes and is slower to compute. "
            "Keep every operand float32, or pass precision=32 to jit.",
            node.line,
        )
    doubles = [node for node in nodes if node.dtype == FLOAT64 and node.args and node.size >= _MANY]
    if doubles and not widened:
        yield Hint(
            "This computes in float64. If float32 will do, use it, or pass precision=32 to jit.",
            doubles[0].line,
        )


def _costly_ops(plan: Compilation, limits: Limits) -> Iterator[Hint]:
    for node in plan._simplified.nodes:
        if (
            isinstance(node.op, Scatter)
            and node.args[-1].size >= _MANY
            and not isinstance(node.args[1].op, DynamicIota)
            and node.op.combine is not Combine.RUN
        ):
            yield Hint("Counts, and writes at index arrays, store one element at a time.", node.line)
        elif node.applies("floor_divide", "remainder"):
            if node.dtype in (INT64, UINT64) and node.size >= _MANY:
                yield Hint("64-bit integers are divided in software. Use int32 if the values fit.", node.line)
        elif limits.software and is_rolled(node) and product_of(node) is node.args[0]:
            products = node.args[0].size * unrolled(node.args[0])
            if products >= 1 << 22 and all(isinstance(arg.op, View) for arg in node.args[0].args):
                yield Hint(
                    "On a software renderer, a matrix product is several times slower than NumPy's BLAS.",
                    node.line,
                )


def _repetition(plan: Compilation) -> Iterator[Hint]:
    lines = Counter(next(reversed(kernel._group.writes)).line for kernel in plan.kernels)
    for line, kernels in lines.most_common(1):
        own = [kernel for kernel in plan.kernels if next(reversed(kernel._group.writes)).line == line]
        if kernels >= 20 and not any(kernel._group.target for kernel in own):
            cure = "If a Python loop repeats it, write one that can be rolled, or use fusegl.fori_loop."
            yield Hint(f"This line ends {kernels} kernels. {cure}", line)
    if (shaders := len({kernel.source for kernel in plan.kernels if not kernel.on_host})) > 30:
        yield Hint(f"The first call has to compile {shaders} different shaders.")


def _loops(regions: list[Region]) -> Iterator[Hint]:
    for region in regions:
        if isinstance(region, Repeat):
            waits = " and waits for its condition" if region.control in region.nexts else ""
            text = f"This loop can't run inside one shader, so each iteration dispatches its kernels{waits}."
            yield Hint(text, region.loop.line)
            yield from _loops(region.body)


def _overheads(plan: Compilation, limits: Limits, pinned: list[str]) -> Iterator[Hint]:
    if any(kernel._group.cut == "fusion is off" for kernel in plan.kernels):
        yield Hint("Fusion is off, so every op stores its result. Leave out fuse=False.")
    if pinned:
        yield Hint(
            f"Python needs the value of {', '.join(pinned)}, so each new one traces the function again."
        )
    if traffic.unfused_bytes(plan) < _SMALL:
        yield Hint("The arrays are so small that the call's own cost dominates, and NumPy is likely faster.")
    elif not limits.software or limits.fragment:
        yield Hint(
            "NumPy arguments and results are copied at each call. fusegl.to_device keeps them on the device."
        )
