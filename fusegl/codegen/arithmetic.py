"""How a device's shaders do float arithmetic: the ops' own GLSL, or what its workarounds put in its place."""

from collections.abc import Callable, Sequence

import numpy as np

from fusegl.codegen.scalars import Scalars
from fusegl.codegen.ssa.expressions import Expression, Formula
from fusegl.fusion.underflow import Watching, watches
from fusegl.ir.dtypes import BOOL, FLOAT32, FLOAT64
from fusegl.ir.graph import Graph, Node
from fusegl.ir.ops import Op
from fusegl.ir.primitives import Elementwise, Reduce
from fusegl.limits import Limits, Workaround

_REPLACEMENTS = {
    Workaround.CORRECTED: {
        "divide": "divide_T({a}, {b})",
        "reciprocal": "divide_T(1.0, {a})",
        "sqrt": "sqrt_T({a})",
    },
    Workaround.SUBNORMAL: {
        "equal": "equal_T({a}, {b})",
        "not_equal": "!equal_T({a}, {b})",
        "less": "less_T({a}, {b})",
        "less_equal": "less_equal_T({a}, {b})",
        "greater": "less_T({b}, {a})",
        "greater_equal": "less_equal_T({b}, {a})",
        **{name: f"ranked_{name}_T({{a}}, {{b}})" for name in ("maximum", "minimum", "fmax", "fmin")},
        "nonzero": "nonzero_T({a})",
    },
}
# With one value for both operands, an optimiser thinks that it knows their results.
_FOLDED = ("subtract", "divide", "equal", "not_equal", "less_equal", "greater_equal")


def flushed_dtypes(limits: Limits, doubles: bool) -> list[np.dtype]:
    """Those whose subnormals the device takes for zero."""
    suffix = Scalars(doubles).suffix
    return [dtype for dtype in (FLOAT32, FLOAT64) if limits.needs(Workaround.SUBNORMAL, suffix(dtype))]


class Arithmetic:
    def __init__(self, graph: Graph, limits: Limits, *, doubles: bool, watching: Watching) -> None:
        self.scalars, self._limits = Scalars(doubles), limits
        self.watches = watches(graph, flushed_dtypes(limits, doubles), watching)

    def compute(self, node: Node, args: Sequence[Expression]) -> Expression:
        """A built-in op or a cast; for a reduction, one step."""
        first = node.args[0].dtype
        if isinstance(node.op, Elementwise | Reduce):
            return self.formula(node)(args)
        if node.dtype == BOOL and (nonzero := self._replacement("nonzero", node)):
            return self._formula(nonzero, first, args)
        return self.scalars.cast(args[0], first, node.dtype)

    def is_plain(self, node: Node) -> bool:
        """Whether it is a built-in op that `formula` computes, with nothing to watch or to keep apart."""
        is_watched = node in self.watches.results or node in self.watches.operands
        return isinstance(node.op, Elementwise) and not is_watched and node.op.name not in _FOLDED

    def formula(self, node: Node) -> Callable[[Sequence[Expression]], Expression]:
        """From a built-in op's operands to its result."""
        assert isinstance(node.op, (Elementwise, Reduce))
        template, suffix = self.template(node, node.op.function), self.scalars.suffix(node.args[0].dtype)
        narrowed, dtype = self.scalars.narrowed, node.dtype
        if template == "{a}":
            return lambda args: narrowed(args[0], dtype)
        return lambda args: narrowed(Formula(template, suffix, tuple(args)), dtype)

    def template(self, node: Node, op: Op) -> str:
        template = self._replacement(op.name, node) or op.expression(node.args[0].dtype)
        assert template, f"{op.name} has no GLSL for {node.args[0].dtype}"
        return template

    def _formula(self, template: str, dtype: np.dtype, args: Sequence[Expression]) -> Expression:
        return args[0] if template == "{a}" else Formula(template, self.scalars.suffix(dtype), tuple(args))

    def _replacement(self, name: str, node: Node) -> str | None:
        dtype = node.args[0].dtype
        if (
            isinstance(node.op, Reduce)
            and node.op.is_ordered
            and dtype == FLOAT32
            and self._limits.needs(Workaround.SUBNORMAL)
        ):
            return "gradual_product_f32({a}, {b})"
        for workaround, templates in _REPLACEMENTS.items():
            if name in templates and self._limits.needs(workaround, self.scalars.suffix(dtype)):
                is_needless = workaround is Workaround.SUBNORMAL and node not in self.watches.ranked
                return None if is_needless else templates[name]
        return None

    def kept_apart(self, node: Node, args: list[Expression]) -> list[Expression]:
        """The operands, such that the driver can't tell if they are the same, or multiply by a reciprocal."""
        dtype = node.args[0].dtype
        is_known_divisor = node.applies("divide") and self._limits.needs(Workaround.OPAQUE)
        if dtype.kind != "f" or not (is_known_divisor or (node.applies(*_FOLDED) and args[0] == args[1])):
            return args
        return [args[0], self.scalars.hidden(args[1], dtype)]
