"""The right-hand sides of a kernel's statements, as trees. Equal ones have equal values."""

from typing import NamedTuple

from fusegl.ir.index import Index


class Variable(NamedTuple):
    """A value, a uniform or a buffer of this kernel."""

    name: str


class Literal(NamedTuple):
    type: str  # "bool", "int", "uint", "float" or "double"
    value: int  # a float's bits


class Call(NamedTuple):
    """Of a constructor, or of a function of GLSL's, the math library's or the user's."""

    function: str
    operands: "tuple[Expression, ...]"


class Operation(NamedTuple):
    """A prefix operator with one operand, or an infix one that joins several from the left."""

    operator: str
    operands: "tuple[Expression, ...]"


class Select(NamedTuple):
    """Both sides may be computed."""

    operands: "tuple[Expression, Expression, Expression]"  # the condition first


class Element(NamedTuple):
    operands: "tuple[Expression, Expression]"  # the array, and the position


class Member(NamedTuple):
    """Some components of a vector, or a property of an array."""

    name: str
    operands: "tuple[Expression]"


class Formula(NamedTuple):
    """An elementwise function as its record in `ir/ops.py` writes it, over `{a}`, `{b}` and `{c}`."""

    template: str
    suffix: str  # of its type, for each `_T`
    operands: "tuple[Expression, ...]"


Expression = Variable | Literal | Call | Operation | Select | Element | Member | Formula | Index | int

TRUE, FALSE = Literal("bool", True), Literal("bool", False)


def uint(value: int) -> Literal:
    return Literal("uint", value)


def call(function: str, *operands: Expression) -> Call:
    return Call(function, operands)


def infix(first: Expression, operator: str, *others: Expression) -> Operation:
    return Operation(operator, (first, *others))


def prefix(operator: str, operand: Expression) -> Operation:
    return Operation(operator, (operand,))


def select(condition: Expression, chosen: Expression, otherwise: Expression) -> Select:
    return Select((condition, chosen, otherwise))


def element(array: Expression, position: Expression) -> Element:
    return Element((array, position))


def member(whole: Expression, name: str) -> Member:
    return Member(name, (whole,))


def all_of(*conditions: Expression | None) -> Expression | None:
    """None stands for a condition that always holds."""
    kept = tuple(dict.fromkeys(each for each in conditions if each is not None))
    if len(kept) > 1:
        return Operation("&&", kept)
    return kept[0] if kept else None


def variables_in(*expressions: Expression) -> list[str]:
    found: list[str] = []
    pending = list(expressions)
    while pending:
        each = pending.pop()
        if type(each) is Variable:
            found.append(each.name)
        elif type(each) is Index:
            found += each.variables
        elif not isinstance(each, (Literal, int)):
            pending += each.operands  # type: ignore[union-attr]
    return found
