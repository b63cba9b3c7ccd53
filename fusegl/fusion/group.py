"""The regions that fusion cuts a graph into: one kernel's group of nodes, and a loop around kernels."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from fusegl.fusion.cost import UNROLL, is_rolled
from fusegl.fusion.serial import Serial
from fusegl.ir.access import computed_shape, last_axis, operands
from fusegl.ir.access import variables as variables_of
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, axes
from fusegl.ir.primitives import (
    Carry,
    Check,
    Combine,
    Loop,
    Materialize,
    Reduce,
    Scatter,
    Stack,
    Uniform,
    Update,
    depth,
)
from fusegl.ir.shape import Bounded, Shape, has_padding

RESULT = "it is a result"


class Variable(NamedTuple):
    """A reduction's variable, and the variables that it runs inside."""

    extent: int
    outer: frozenset[str]
    is_unrolled: bool


class _Place(NamedTuple):
    """What follows from the variables that some coordinates depend on."""

    names: frozenset[str]
    extents: list[int]
    unrolled: int  # the steps of the unrolled reductions around them
    looped: int  # and of the others


@dataclass(eq=False)
class Group:
    """A kernel runs over one shape. It writes some nodes, and computes what they need from those it reads.

    `nodes` and `reads` give the coordinates at which each node is needed, over `axes(shape)` and `variables`.
    """

    shape: Shape
    level: int  # it runs before the groups of a lower level that read it
    part: int  # tells apart the pieces of a group that was too large
    within: Loop | None  # the innermost loop in which the host repeats it
    lanes: int = 0  # in a fragment shader, the elements of a pixel, which all its writes have to share
    target: Node | None = None  # an update or a scatter made in place; `shape` is that of its values
    writes: dict[Node, str] = field(default_factory=dict)  # each with the reason for storing it
    nodes: dict[Node, list[Coords]] = field(default_factory=dict)
    reads: dict[Node, list[Coords]] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    locals: set[Node] = field(default_factory=set)  # that a lone invocation keeps in arrays of its own
    local_steps: int = 0  # that it takes to fill those
    has_user_kernel: bool = False
    iterates: bool = False  # it runs loops of the user's in the shader
    serial: Serial | None = None  # the loop that it runs, if one invocation does that alone
    on_host: bool = False  # it is one host call, and has no shader
    is_rowwise: bool = False  # it writes one `Rowwise` node, or one algorithm's, and computes nothing else
    has_butterflies: bool = False  # it is a stage of a Fourier transform
    reduces: bool = False
    cut: str = ""  # why it is only a part of what could have been one kernel
    constants: list[Node] = field(default_factory=list)  # those that reach its shader as uniforms
    _places: dict[Coords, _Place] = field(default_factory=dict)

    def __post_init__(self) -> None:
        last = last_axis(self.shape)
        self.own, self.size = axes(self.shape), math.prod(self.shape)
        self.row = self.shape[last] if self.shape else 1  # the length of the last axis
        self._along_row = f"i{last}"

    @property
    def inputs(self) -> list[Node]:
        """The buffers that it reads, or changes in place."""
        return [*self.reads, *self.bases.values()]

    @property
    def outputs(self) -> list[Node]:
        """Its writes, but for the checks, which have no values."""
        return [node for node in self.writes if node.op.has_values]

    @property
    def first_write(self) -> Node:
        return next(iter(self.writes))

    @property
    def bases(self) -> dict[Node, Node]:
        """The writes that change another node's contents, each with that node."""
        if self.serial:
            tables = self.serial.tables
            return {node: tables[node].args[0] for node in self.writes if node in tables}
        return {self.target: self.target.args[0]} if self.target else {}

    @property
    def allocated(self) -> list[Node]:
        """Its writes, but for a stack that the loop around it provides."""
        return [node for node in self.writes if node.loop is self.within or self.serial]

    @property
    def ops(self) -> list[str]:
        """Each kind of op that it computes, in order."""
        kept = (
            node
            for node in self.nodes
            if node.args and not (node.op.is_free or isinstance(node.op, (Carry, Materialize)))
        )
        return list(dict.fromkeys(node.label for node in kept)) or ["copy"]

    @property
    def numbers(self) -> list[Node]:
        """What its shader finds in the uniform `numbers`."""
        return [*(node for node in self.nodes if isinstance(node.op, Uniform)), *self.constants]

    @property
    def combine(self) -> Combine | None:
        """That of the scatter that it makes, if it does."""
        return self.target.op.combine if self.target and isinstance(self.target.op, Scatter) else None

    def is_in_butterfly(self, node: Node) -> bool:
        """Whether it is a plane of its butterflies, or a step on the way from their terms to one."""
        is_step = node.op.is_pointwise or isinstance(node.op, Update)
        return self.has_butterflies and is_step and node.shape in (self.shape, self.shape[:-1])

    @property
    def has_checks(self) -> bool:
        return any(isinstance(node.op, Check) for node in self.writes)

    def runs(self, loop: Loop | None) -> bool:
        """Whether a loop that it has a part in is inside the shader."""
        return loop is not None and depth(loop) > depth(self.within)

    def operands(self, node: Node, coords: Coords) -> list[tuple[Node, Coords]]:
        """In a loop of the host's, a stack needs only this iteration's value and number."""
        if isinstance(node.op, Stack) and not self.runs(node.op.loop):
            return [(node.args[0], coords), (node.args[1], ())]
        return operands(node, coords)

    @property
    def live_shape(self) -> Shape:
        """Its shape, with an extent `Bounded` only if it is for all that the kernel writes."""
        shapes = [computed_shape(node.args[-1] if node is self.target else node) for node in self.writes]
        if self.serial or not has_padding(self.shape):
            return self.shape
        return tuple(
            each[0] if all(type(n) is Bounded for n in each) else int(each[0])
            for each in zip(*shapes, strict=True)
        )

    def new_variable(self, extent: int, coords: Coords, is_unrolled: bool = True) -> str:
        """The variable of a new loop, which runs wherever `coords` are computed."""
        name = f"k{len(self.variables)}"
        self.variables[name] = Variable(extent, self.depends(coords), is_unrolled)
        return name

    def _place(self, coords: Coords) -> _Place:
        if (found := self._places.get(coords)) is None:
            names = variables_of(coords)
            names = names.union(*[self.variables[name].outer for name in names if name in self.variables])
            around = [self.variables[name] for name in names if name in self.variables]
            extents = [each.extent for each in around]
            unrolled = math.prod([each.extent for each in around if each.is_unrolled])
            looped = math.prod([each.extent for each in around if not each.is_unrolled])
            found = self._places[coords] = _Place(names, extents, unrolled, looped)
        return found

    def depends(self, coords: Coords) -> frozenset[str]:
        """The variables whose every value makes the kernel compute these coordinates anew."""
        return self._place(coords).names

    def is_per_row(self, coords: Coords) -> bool:
        """Whether one computation serves a whole row."""
        return self.row > 1 and self._along_row not in self.depends(coords)

    def is_same_along_row(self, coords: Coords) -> bool:
        """The same, if the row's elements share their loops."""
        return self._along_row not in variables_of(coords)

    def extents(self, coords: Coords) -> list[int]:
        """Those of the reductions inside which the coordinates are computed."""
        return self._place(coords).extents if self.variables else []

    def invocations(self, coords: Coords) -> int:
        return self.size // (self.row if self.is_per_row(coords) else 1)

    def evaluations(self, coords: Coords) -> int:
        return self.invocations(coords) * math.prod(self.extents(coords))

    def _steps(self, node: Node, coords: Coords, are_unrolled: bool) -> int:
        steps = 1
        if self.variables:
            place = self._place(coords)
            steps = place.unrolled if are_unrolled else place.looped
        if isinstance(node.op, Reduce) and is_rolled(node) != are_unrolled:
            steps *= node.args[0].shape[-1]
        return steps

    def copies(self, node: Node, coords: Coords) -> int:
        """How many times the node stands in the shader for one element, short reductions being unrolled."""
        return self._steps(node, coords, True)

    def trips(self, node: Node, coords: Coords) -> int:
        """At most how many iterations the loops around the node, and its own, make."""
        return -(-self._steps(node, coords, False) // UNROLL)

    def is_looped(self, node: Node, coords: Coords) -> bool:
        return self._steps(node, coords, False) > 1


@dataclass(eq=False)
class Repeat:
    """A loop whose kernels the host dispatches at each iteration. Each carry is a buffer."""

    loop: Loop
    level: int
    control: Node | None  # as in `Ending`; None if `loop.trips` tells
    nexts: dict[Node, Node]
    finals: dict[Node, Node]  # with their carries
    stacks: list[Node]
    body: "list[Region]" = field(default_factory=list)
    target = None

    @property
    def within(self) -> Loop | None:
        return self.loop.parent

    @property
    def writes(self) -> list[Node]:
        return [*self.finals, *self.stacks]

    @property
    def allocated(self) -> list[Node]:
        return self.writes

    @property
    def bases(self) -> dict[Node, Node]:
        return {}

    @property
    def invariants(self) -> list[Node]:
        """The buffers from outside that every iteration needs."""
        used = (*(node for region in self.body for node in region.inputs), *self.nexts.values())
        return [node for node in used if depth(node.loop) < depth(self.loop)]

    @property
    def inputs(self) -> list[Node]:
        count = [self.control] if self.control and self.control not in self.nexts else []
        return [*count, *(carry.args[0] for carry in self.nexts), *self.invariants]


Region = Group | Repeat
