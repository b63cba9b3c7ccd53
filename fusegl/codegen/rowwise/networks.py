"""Sorting networks on records in registers."""

from collections.abc import Iterable, Sequence

from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import Expression, call, infix, select

Record = Sequence[Expression]


def in_order(body: Body, first: Record, second: Record) -> Expression:
    """Whether the first is at most the second. Each test has a variable, so that none is a branch."""

    def test(x: Expression, operator: str, y: Expression) -> Expression:
        return body.assign("bool", "ordered", infix(x, operator, y))

    ordered = test(first[-1], "<=", second[-1])
    for x, y in reversed(list(zip(first[:-1], second[:-1], strict=True))):
        ordered = test(test(x, "<", y), "||", test(test(x, "==", y), "&&", ordered))
    return ordered


def chosen(body: Body, condition: Expression, first: Record, second: Record) -> Record:
    return [body.assign("int", "word", select(condition, x, y)) for x, y in zip(first, second, strict=True)]


def through(body: Body, network: Iterable[tuple[int, int]], records: Sequence[Record]) -> list[Record]:
    wires = list(records)
    for low, high in network:
        wires[low], wires[high] = _exchanged(body, wires[low], wires[high])
    return wires


def _exchanged(body: Body, first: Record, second: Record) -> tuple[Record, Record]:
    if len(first) == 1:
        least, most = (body.assign("int", "word", call(name, *first, *second)) for name in ("min", "max"))
        return [least], [most]
    ordered = in_order(body, first, second)
    return chosen(body, ordered, first, second), chosen(body, ordered, second, first)
