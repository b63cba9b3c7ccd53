"""Tells a zero in the chain rule that is exact, as for what `np.where` leaves out, from one that vanishes.

A mask is positive where a derivative passes. It is a float, so that the primitives' own rules can move it,
and it broadcasts to its node's shape. In doubt it is positive, which gives NaN and never a wrong number.
"""

from functools import reduce

from fusegl.ir.calculus import Calculus
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.dtypes import real_of
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.primitives import Apply, AsComplex, AsPairs, Cast, Full, Reduce, Surrogate, Update, View
from fusegl.transforms.linearity import EXTREMES, is_product, is_sign, rearranges
from fusegl.transforms.program import Values
from fusegl.transforms.singular import Singularities, points, position_of

_FARTHEST = 12  # nodes, over which it looks for what holds a value still


def is_everywhere(mask: Node) -> bool:
    return isinstance(mask.op, Full) and mask.op.value > 0


def everywhere(b: Calculus, node: Node) -> Node:
    return b.full((), 1, real_of(node.dtype))


def nowhere(b: Calculus, node: Node) -> Node:
    return b.full((), 0, real_of(node.dtype))


def nonzero(b: Calculus, node: Node) -> Node:
    if isinstance(node.op, Full):
        return b.full((), node.op.value != 0, node.dtype)
    return b.cast(holds(b, node), real_of(node.dtype))


def holds(b: Calculus, mask: Node) -> Node:
    """As bools."""
    return (b.value(mask) != 0).node


def in_full(b: Calculus, mask: Node, node: Node) -> Node:
    return b.broadcast_to(b.cast(mask, real_of(node.dtype)), node.shape)


def either(b: Calculus, first: Node, second: Node) -> Node:
    if is_everywhere(first) or is_everywhere(second):
        return everywhere(b, first)
    second = b.cast(second, first.dtype)
    return b.plus(first, second) if first.shape == second.shape else b.apply("add", first, second)


def both(b: Calculus, first: Node, second: Node) -> Node:
    if is_everywhere(first) or is_everywhere(second):
        return second if is_everywhere(first) else first
    return b.apply("where", holds(b, second), first, b.constant(0, first.dtype))


class Masks:
    """For the steps of a program, or of one iteration. Only forward mode has `tangents`."""

    def __init__(
        self, b: Calculus, singular: Singularities, values: Values, tangents: Values | None = None
    ) -> None:
        self._b, self.singular, self._values, self._tangents = b, singular, values, tangents
        self._moving: Values = {}
        self.used: Values = {}  # in reverse mode, where the results depend on each watched node

    def reached_points(self, step: Node, node: Node, mask: Node) -> Node:
        """Those of a singular step's points that the mask and its gate let a derivative reach."""
        b = self._b
        mask = both(b, mask, self.gate(step, position_of(step)))
        found = points(b, node)
        return found if is_everywhere(mask) else b.apply("bitwise_and", found, holds(b, mask))

    def use(self, step: Node, mask: Node) -> None:
        if step in self.singular.watched:
            mask = (
                everywhere(self._b, step) if is_everywhere(mask) else self._b.cast(mask, real_of(step.dtype))
            )
            self.used[step] = either(self._b, self.used[step], mask) if step in self.used else mask

    def pass_back(self, step: Node, node: Node, position: int) -> None:
        """What the step uses of this argument is used too. `node` stands for the step."""
        if step.args[position] in self.singular.watched:
            self.use(step.args[position], self._used_of(step, node, position))

    def _used_of(self, step: Node, node: Node, position: int) -> Node:
        b, mask, arg = self._b, self.used[step], node.args[position]
        if step.op.is_pointwise:
            return _summed(b, both(b, mask, self.gate(step, position)), arg)
        if mask.size == 1 and _reads_all(node, position):
            return b.reshape(mask, ())
        if isinstance(node.op, Reduce | AsComplex):
            mask = b.reshape(mask, (*mask.shape, 1)) if mask.shape else mask
            if isinstance(node.op, Reduce) and node.op.function.name in EXTREMES:
                return both(
                    b, mask, nonzero(b, node.op.cotangent(b, node, b.full(node.shape, 1, node.dtype), 0))
                )
            return mask
        if isinstance(node.op, AsPairs):
            return b.reduce("add", in_full(b, mask, node), 0)
        if isinstance(node.op, Contraction):
            return _used_by_product(b, mask, node, position)
        if not rearranges(node):
            return everywhere(b, arg)
        return _real(b, node.op.cotangent(b, node, b.cast(in_full(b, mask, node), node.dtype), position))

    def gate(self, step: Node, position: int, depth: int = _FARTHEST) -> Node:
        """Where a pointwise step depends on this argument."""
        b, name = self._b, step.op.name
        if is_product(step) or (name in ("divide", "xlogy") and position):
            factor = step.args[1 - position]
            if is_everywhere(moving := self.moving(factor, depth)):
                return moving
            return either(b, nonzero(b, self._values[factor]), moving)
        if isinstance(step.op, Apply) and name in ("where", "heaviside", *EXTREMES):
            one = b.constant(1, step.dtype)
            node = b.add(step.op, tuple(self._values[arg] for arg in step.args), step.shape, step.dtype)
            return nonzero(b, step.op.times_partial(b, node, one, position))
        return everywhere(b, step)

    def moving(self, step: Node, depth: int = _FARTHEST) -> Node:
        """Where it changes with the variables, if only to a higher order."""
        b, singular = self._b, self.singular
        if step not in singular.active:
            return everywhere(b, step) if is_sign(step, singular.active) else nowhere(b, step)
        if self._tangents and step not in singular.curved and step not in singular.after_curves:
            return nonzero(b, self._tangents[step])
        if not depth or not all(arg in self._values for arg in step.args):
            return everywhere(b, step)
        if step not in self._moving:
            self._moving[step] = self._moved(step, depth - 1)
        return self._moving[step]

    def _moved(self, step: Node, depth: int) -> Node:
        b, op = self._b, step.op
        is_cheap = self._tangents is not None or isinstance(op, View | Update)
        if not (isinstance(op, Apply | Cast | Surrogate) or (is_cheap and rearranges(step))):
            return everywhere(b, step)
        passing = [i for i, arg in enumerate(step.args) if arg in self.singular.active]
        masks = {i: self.moving(step.args[i], depth) for i in passing if op.passes_derivative(i)}
        if op.is_pointwise:
            terms = [both(b, mask, self.gate(step, i, depth)) for i, mask in masks.items()]
            return reduce(lambda total, term: either(b, total, term), terms)
        floats = [arg for arg in step.args if arg.dtype.kind in "fc"]
        if len(floats) == len(masks) and all(map(is_everywhere, masks.values())):
            return everywhere(b, step)
        node = b.add(op, tuple(self._values[arg] for arg in step.args), step.shape, step.dtype)
        changes = [
            b.cast(in_full(b, masks[i], arg), arg.dtype) if i in masks else None
            for i, arg in enumerate(node.args)
        ]
        return _real(b, op.tangent(b, node, changes))


def _real(b: Calculus, mask: Node) -> Node:
    return b.apply("real", mask, dtype=real_of(mask.dtype)) if mask.dtype.kind == "c" else mask


def _summed(b: Calculus, mask: Node, arg: Node) -> Node:
    """Over the axes along which `arg` has been broadcast."""
    kept = [min(pair) for pair in zip(reversed(mask.shape), reversed(arg.shape), strict=False)]
    return b.summed_to(mask, tuple(reversed(kept)))


def _reads_all(node: Node, position: int) -> bool:
    arg = node.args[position]
    if isinstance(node.op, View):
        whole = [coord for coord, extent in zip(node.op.coords, arg.shape, strict=True) if extent > 1]
        extents = dict(zip(axes(node.shape), node.shape, strict=True))
        is_transposed = [extents.get(coord) for coord in whole] == [n for n in arg.shape if n > 1]
        return node.is_reshape or (is_transposed and len(set(whole)) == len(whole))
    if isinstance(node.op, Update):
        return position == 1
    return isinstance(node.op, AsPairs) or not rearranges(node)


def _used_by_product(b: Calculus, mask: Node, node: Node, position: int) -> Node:
    """A row is used if any of its results are."""
    labels, arg = node.op_as(Contraction).labels[position], node.args[position]
    extents = dict(zip(labels, arg.shape, strict=True))
    whole = b.reshape(mask, (1,) * (len(node.shape) - len(mask.shape)) + mask.shape)
    kept = tuple(min(extent, extents.get(label, 1)) for label, extent in enumerate(whole.shape))
    if all(extent == 1 for extent in kept):
        return everywhere(b, arg)
    shape = tuple(kept[label] if label < len(kept) else 1 for label in labels)
    coords = dict(zip(labels, axes(shape), strict=True))
    rows = [coords.get(label, axes((1,))[0]) for label in range(len(kept))]
    return b.view(b.summed_to(whole, kept), shape, rows)
