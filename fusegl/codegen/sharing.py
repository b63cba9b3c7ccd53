"""Finds the kernels that can share one program. A Python loop makes the same kernel over and over."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial

from fusegl.fusion.budget import MAX_SCALARS
from fusegl.fusion.group import Group
from fusegl.fusion.underflow import Watches
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Full

_FEW_DIVISORS = 4  # an integer division by a literal is much faster, and worth this many shaders


def by_structure(groups: list[Group], watched: Watches) -> list[list[Group]]:
    """It fills in each group's `constants`.

    Kernels that differ in their offsets stay apart here. Their shaders take those as uniforms, and so
    have one key.
    """
    for steps in _sorted_by(_outline, groups):
        _choose_uniforms(steps)
    return _sorted_by(partial(_structure, watched=watched), groups)


def _sorted_by(key: Callable[[Group], Hashable], groups: list[Group]) -> list[list[Group]]:
    alike: dict[Hashable, list[Group]] = defaultdict(list)
    for group in groups:
        alike[key(group)].append(group)
    return list(alike.values())


def _constants(group: Group) -> list[Node]:
    """In the order of their use, as one that an earlier step has used too comes early in the graph."""
    used = (*(arg for node in group.nodes for arg in node.args), *group.nodes)
    return list(dict.fromkeys(node for node in used if isinstance(node.op, Full) and node in group.nodes))


def _outline(group: Group) -> Hashable:
    """What the steps of an unrolled loop have in common, whatever their constants and offsets."""
    constants = _constants(group)
    others = [node for node in group.nodes if not isinstance(node.op, Full)]
    position = {node: i for i, node in enumerate((*constants, *others))}
    return (
        tuple((node.shape, node.dtype) for node in (*constants, *others)),
        tuple((node.label, node.line, *map(position.get, node.args)) for node in others),
    )


def _choose_uniforms(steps: list[Group]) -> None:
    """The constants that they all agree on stay literals."""
    first = steps[0]
    divisors = {node.args[1] for node in first.nodes if _divides_integers(node)}
    varying = [
        nodes
        for nodes in zip(*map(_constants, steps), strict=True)
        if len({node.op for node in nodes}) > (_FEW_DIVISORS if nodes[0] in divisors else 1)
    ]
    if len(first.numbers) + len(varying) <= MAX_SCALARS:
        for number, group in enumerate(steps):
            group.constants = [nodes[number] for nodes in varying]


def _divides_integers(node: Node) -> bool:
    return node.applies("floor_divide", "remainder", "fmod") and node.dtype.kind != "f"


def _structure(group: Group, watched: Watches) -> Hashable:
    """All that a group's program depends on."""
    position = {node: i for i, node in enumerate((*group.reads, *group.nodes))}
    slots = {node: i for i, node in enumerate(group.numbers)}

    def describe(node: Node) -> Hashable:
        args = tuple((position.get(arg), arg.shape, arg.dtype) for arg in node.args)
        return (
            slots.get(node, node.op),  # whatever number a uniform holds
            args,
            node.shape,
            node.dtype,
            node.line,
            node in group.writes,
            node is group.target,
            node in group.locals,
            watched.of(node),
        )

    reads = tuple((node.shape, node.dtype, tuple(watched.values.get(node, ()))) for node in group.reads)
    return reads, tuple(map(describe, group.nodes))
