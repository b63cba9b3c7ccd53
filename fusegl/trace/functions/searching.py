"""Looking values up in a sorted table."""

from typing import Any

import numpy as np

from fusegl.ir.dtypes import FLOAT64, INT32, INT64
from fusegl.ir.graph import Node
from fusegl.trace.functions.parts import sorts
from fusegl.trace.operands import as_node, deliver, hollow, traced
from fusegl.trace.recording import active, apply, builder, cast, compare, integer, require_none
from fusegl.trace.registry import implements
from fusegl.trace.release import NUMPY
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import differentiated_as

_FEW = 32  # comparing with this many values is faster than sorting and searching them


def promoted(*nodes: Node) -> list[Node]:
    dtype = np.result_type(*(node.dtype for node in nodes))
    return [cast(node, dtype) for node in nodes]


def neighbours(name: str, vector: Node) -> Node:
    """Compares each element with the next."""
    pairs = range(vector.size - 1), range(1, vector.size)
    return compare(name, *(builder().part(vector, [each]) for each in pairs))


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Tracer:
    table, values = as_node(a), as_node(v)
    sorter = None if sorter is None else as_node(sorter)
    np.searchsorted(hollow(table), np.empty(0, table.dtype), side, None if sorter is None else hollow(sorter))
    if sorter is not None:
        positions = Tracer(sorter)
        require_none(
            as_node((positions < 0) | (positions >= table.size)), ValueError, "Sorter index out of range."
        )
        table = builder().take(table, cast(sorter, INT32))
    table, values = promoted(table, values)
    return deliver(cast(sorts.search(table, values, side == "right"), INT64))


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Tracer:
    table, values = promoted(as_node(bins), as_node(x))
    np.digitize(0, hollow(table))
    rises, falls = (
        builder().reduce("bitwise_or", neighbours(name, table), False) for name in ("less", "greater")
    )
    message = "bins must be monotonically increasing or decreasing"
    require_none(apply("bitwise_and", rises, falls), ValueError, message)
    if NUMPY >= (2, 6) and table.dtype.kind == "f" and table.size > 1:
        require_none(compare("isnan", table), ValueError, message)
    rising = apply("where", falls, builder().part(table, [range(table.size)[::-1]]), table)
    found = sorts.search(rising, values, not right)
    return deliver(cast(apply("where", falls, apply("subtract", integer(table.size), found), found), INT64))


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Tracer:
    values, table = as_node(element), as_node(test_elements)
    np.isin(np.zeros(1, values.dtype), np.zeros(1, table.dtype), kind=kind)
    table = builder().reshape(table, (table.size,))
    are_integers = values.dtype.kind in "iu" and table.dtype.kind in "iu"
    if are_integers and np.result_type(values.dtype, table.dtype) == FLOAT64:
        active().doubt = "NumPy may compare int64 with uint64 in float64. Give both the same dtype."
        # As int64, what only one of the two dtypes holds is negative.
        values = cast(values, INT64)
        shared = compare("greater_equal", values, builder().full((), 0, INT64))
        found = apply("bitwise_and", _contains(cast(table, INT64), values), shared)
    else:
        found = _contains(*promoted(table, values))
    return Tracer(apply("invert", found) if invert else found)


def _contains(table: Node, values: Node) -> Node:
    if min(table.size, values.size) <= _FEW:
        pairs = compare("equal", builder().reshape(values, (*values.shape, 1)), table)
        return builder().reduce("bitwise_or", pairs, False)
    table = sorts.sorted_values(table)
    found = apply("minimum", sorts.search(table, values, right=False), integer(table.size - 1))
    return compare("equal", builder().take(table, found), values)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Tracer:
    x, xp, fp = (traced(each, FLOAT64) for each in (x, xp, fp))
    np.interp(np.zeros(min(x.size, 1)), hollow(xp), hollow(fp))
    if period is not None and xp.size:
        period = abs(traced(period, FLOAT64))
        require_none(as_node(period == 0), ValueError, "period must be a non-zero value")
        x, left, right = x % period, None, None
        xp, fp = _one_period(xp % period, fp, period)
    if any(as_node(each).shape for each in (left, right) if each is not None):
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")

    def point(position: Node) -> list[Tracer]:
        inside = apply("minimum", apply("maximum", position, integer(0)), integer(xp.size - 1))
        return [Tracer(builder().take(as_node(each), inside)) for each in (xp, fp)]

    above = sorts.search(as_node(xp), as_node(x), right=True)
    (x0, y0), (x1, y1) = point(apply("subtract", above, integer(1))), point(above)
    slope = (y1 - y0) / (x1 - x0)
    # Next to an infinity one end gives NaN, and the other may not.
    y = slope * (x - x0) + y0
    y = np.where(np.isnan(y), slope * (x - x1) + y1, y)
    y = np.where((x == x0) | np.isnan(y) & (y0 == y1), y0, y)

    def on_a_line() -> Any:
        """A knot has the slope to its right, and the last one that to its left, as in JAX."""
        end = apply("minimum", above, integer(xp.size - 1))
        (x0, y0), (x1, y1) = point(apply("subtract", end, integer(1))), point(end)
        return np.where(x0 == x1, y1, y0 + (x - x0) / (x1 - x0) * (y1 - y0))

    y = differentiated_as(y, on_a_line)
    y = np.where(x < x0, y0 if left is None else traced(left, FLOAT64), y)
    y = np.where(x > x1, y1 if right is None else traced(right, FLOAT64), y)
    return deliver(as_node(np.where(np.isnan(x), x if xp.size > 1 else y0, y)))


def _one_period(xp: Any, fp: Tracer, period: Any) -> list[Tracer]:
    """The points in order, with one more from the next period at each end."""
    position = Tracer(builder().positions((xp.size + 2,))) - 1
    around = as_node(position % xp.size)
    xs, ys = (Tracer(builder().take(each, around)) for each in sorts.sort(as_node(xp), as_node(fp)))
    return [xs + position // xp.size * period, ys]
