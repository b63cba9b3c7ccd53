"""Leaves the complex products between the host's Fourier transforms to the host too.

A filter or a split-step method only multiplies there, which NumPy does several times as fast as a shader
that has nothing to fuse it with. `complex/` has spelt the products in reals by now, so they are recognised.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from fusegl.ir.access import operands
from fusegl.ir.builder import Builder
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.index import Coords, Index, axes
from fusegl.ir.loops import ends, nexts_of
from fusegl.ir.primitives import Carry, Final, HostCall, Loop, LoopEnd, Update, View
from fusegl.ir.primitives.base import same_type
from fusegl.ir.rewriter import Rewriter
from fusegl.ir.shape import Shape, has_padding
from fusegl.passes.simplify import simplify

Multiply = Callable[[Builder, Node, Node], Node]  # of two arrays of pairs


class _Read(NamedTuple):
    """A node at some coordinates."""

    node: Node
    coords: Coords

    def source(self) -> "_Read":
        """The same element, before any view or update that only hands it on."""
        read = self
        while isinstance(read.node.op, View | Update) and len(sides := operands(*read)) == 1:
            read = _Read(*sides[0])
        return read

    def terms(self, name: str) -> list["_Read"]:
        """The operands, if it applies this op."""
        return [_Read(*each).source() for each in operands(*self)] if self.node.applies(name) else []


class _Factor(NamedTuple):
    """Complex numbers that an iteration needs no kernel for."""

    parts: tuple[Node, ...]  # the pairs; or the real and the imaginary part, from before the loop
    coords: Coords


_Product = _Factor | tuple["_Product", "_Product"]


def with_host_products(graph: Graph, multiply: Multiply) -> Graph:
    """The same graph if it has no transform on the host."""
    loops = {node.loop for node in graph.nodes if isinstance(node.op, HostCall) and node.op.is_transform}
    if not loops:
        return graph

    def rule(b: Rewriter, node: Node) -> Node | None:
        is_pairs = isinstance(node.op, Update) and node.shape[-1] == 2 and not has_padding(node.shape)
        if not is_pairs or node.loop not in (None, *loops) or node in in_place:
            return None
        real, imag = (_Read(node, (*axes(node.shape[:-1]), Index(part))) for part in range(2))
        product = _product(real.source(), imag.source(), node.loop)
        return _built(b, product, node.shape, multiply) if product else None

    if partners := _partners(graph, loops):
        graph = _interleaved(graph, partners)
    in_place = graph.updates_of_arguments()
    return simplify(Rewriter().rewrite(graph, rule))


def _product(real: _Read, imag: _Read, loop: Loop | None) -> _Product | None:
    """The factors of the numbers that have these parts, if all of them are at hand."""
    if _are_paired(real, imag):
        return _Factor((real.node,), real.coords[:-1])
    is_invariant = real.node.loop is not loop and imag.node.loop is not loop
    if is_invariant and (real.node.shape, real.coords) == (imag.node.shape, imag.coords):
        return _Factor((real.node, imag.node), real.coords)
    terms = (*real.terms("subtract"), *imag.terms("add"))
    match [each.terms("multiply") for each in terms]:
        case [[a, c], [b, d], *crossed] if crossed == [[a, d], [b, c]]:
            left, right = _product(a, b, loop), _product(c, d, loop)
            return (left, right) if left and right else None
    return None


def _are_paired(real: _Read, imag: _Read) -> bool:
    node = real.node
    is_stored = node.op.is_given or isinstance(node.op, HostCall | Carry | LoopEnd)
    if not is_stored or node is not imag.node or node.shape[-1:] != (2,):
        return False
    number = real.coords[:-1]
    return (real.coords, imag.coords) == ((*number, Index(0)), (*number, Index(1)))


def _built(b: Rewriter, product: _Product, shape: Shape, multiply: Multiply) -> Node:
    if not isinstance(product, _Factor):
        return multiply(b, *(_built(b, each, shape, multiply) for each in product))
    parts = [b.new[each] for each in product.parts]
    return b.view(b.stack(parts) if parts[1:] else parts[0], shape, (*product.coords, axes(shape)[-1]))


def _partners(graph: Graph, loops: set[Loop | None]) -> dict[Node, Node]:
    """The carries that are the real and imaginary parts of a product, each real one with its partner."""
    nexts, ends_of = nexts_of(graph.nodes), ends(graph)
    partners: dict[Node, Node] = {}
    for real, imag in pairwise(graph.nodes):
        if real not in nexts or imag not in nexts or real in partners.values():
            continue
        loop = real.op_as(Carry).loop
        are_alike = imag.loop is loop and same_type(real, imag) and not has_padding(real.shape)
        if (
            loop in loops
            and are_alike
            and all((real in end.args) == (imag in end.args) for end in ends_of[loop])
        ):
            parts = [_Read(nexts[each], axes(real.shape)).source() for each in (real, imag)]
            if _product(parts[0], parts[1], loop):
                partners[real] = imag
    return partners


def _interleaved(graph: Graph, partners: dict[Node, Node]) -> Graph:
    """Gives each two partners one carry, of pairs."""
    ends_of = ends(graph)
    places: dict[Node, tuple[Node, int]] = {}  # of each old carry: the new one, and the part

    def rule(b: Rewriter, node: Node) -> Node | None:
        if node in partners:
            op, both = node.op_as(Carry), (node, partners[node])
            pairs = b.carry(op.loop, op.number, b.stack([b.new[each.args[0]] for each in both]))
            places.update({each: (pairs, part) for part, each in enumerate(both)})
            b.new.update(zip(both, b.unstack(pairs), strict=True))
        elif isinstance(node.op, LoopEnd):
            close(b, ends_of[node.op.loop])
        return b.new.get(node)

    def close(b: Rewriter, nodes: list[Node]) -> None:
        """A loop's ends have to stand together."""
        old = nexts_of(nodes)
        nexts = {carry: (b.new[carry], b.new[value]) for carry, value in old.items() if carry not in places}
        for real in filter(partners.__contains__, old):
            nexts[real] = places[real][0], b.stack([b.new[old[real]], b.new[old[partners[real]]]])
        split = [node for node in nodes if isinstance(node.op, Final) and node.args[0] in places]
        for node in nodes:
            subject, step, control, needed = Ending.of(node.args)
            subject = places[subject][0] if node in split else b.new[subject]
            kept = dict(nexts[carry] for carry in needed if carry in nexts)
            ending = Ending(subject, b.new[step], b.new[control], kept)
            shape = subject.shape if node in split else node.shape
            b.new[node] = b.add(node.op, ending.args, shape, node.dtype)
        for node in split:
            b.new[node] = b.unstack(b.new[node])[places[node.args[0]][1]]

    return simplify(Rewriter().rewrite(graph, rule))
