"""The part of a graph that a function has added, with each of its loops as one step."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from fusegl.ir.calculus import Body, Calculus, is_inexact
from fusegl.ir.graph import Ending, Node
from fusegl.ir.loops import nexts_of
from fusegl.ir.primitives import CallArray, CallNumber, Carry, Final, Input, Loop, LoopEnd, LoopIndex, Stack

Values = dict[Node, Node]  # for nodes of a program, those that stand for them now


@dataclass(eq=False)
class Nest:
    """A loop with all that is in it."""

    loop: Loop
    index: Node
    control: Node
    nexts: dict[Node, Node] = field(default_factory=dict)  # a control that is a carry comes first
    steps: "list[Node | Nest]" = field(default_factory=list)
    ends: list[Node] = field(default_factory=list)
    outer: dict[Node, None] = field(default_factory=dict)  # what its iterations read from outside

    @property
    def is_counted(self) -> bool:
        return self.control not in self.nexts

    @property
    def stacked(self) -> list[Node]:
        return [end.args[0] for end in self.ends if isinstance(end.op, Stack)]

    def firsts(self, values: Values) -> list[Node]:
        return [values[carry.args[0]] for carry in self.nexts]

    def entered(self, values: Values, index: Node, carries: Sequence[Node]) -> Values:
        """What one iteration starts with."""
        own = dict(zip(self.nexts, carries, strict=False))
        return {node: values[node] for node in self.outer} | own | {self.index: index}

    def repeat(
        self, b: Calculus, values: Values, firsts: list[Node], body: Body
    ) -> tuple[list[Node], list[Node]]:
        """Another loop with its count. The first carries are to stand for its own."""
        b.line = self.loop.line
        count = values[self.control] if self.is_counted else None
        return b.repeat(count, self.loop.trips, firsts, body, self.loop.is_rolled)

    def ended(self, finals: Values, stacks: Values) -> Values:
        """For its ends, from what has become of their subjects."""
        found = {end: (finals if isinstance(end.op, Final) else stacks).get(end.args[0]) for end in self.ends}
        return {end: node for end, node in found.items() if node}


Step = Node | Nest


class Program:
    def __init__(self, nodes: Sequence[Node], variables: Sequence[Node], results: Sequence[Node]) -> None:
        """`nodes` are all that were added after the variables."""
        self.variables, self.results = list(variables), list(results)
        loops = {node.op.loop for node in nodes if isinstance(node.op, LoopEnd)}
        own = {node for node in nodes if not _is_given(node, loops)}
        needed = reached(results, lambda node: node.args if node in own else ())
        self.nodes = [node for node in nodes if node in needed and node in own]
        self._own = set(self.nodes)
        self._nexts = nexts_of(self.nodes)
        free = needed - own - set(variables)  # from the trace around it
        self.free = sorted(free, key=lambda node: node.id)
        self.steps = _nested(self.nodes)

    def active(self, results: Sequence[Node]) -> set[Node]:
        """The nodes through which a derivative passes, from the variables to these results."""
        useful = reached([node for node in results if is_inexact(node) and node.size], self.passing)
        return _dependents(useful, [node for node in self.variables if node in useful], self.passing)

    def passing(self, node: Node) -> list[Node]:
        """The nodes from which a derivative may pass straight to this one."""
        args = self._sources(node) if node in self._own else ()
        passing = (arg for i, arg in enumerate(args) if node.op.passes_derivative(i))
        return [arg for arg in passing if is_inexact(arg) and arg.size]

    def dependents(self) -> set[Node]:
        """The nodes whose values depend on the variables in any way."""
        controls = {node.op.loop: node.args[2] for node in self.nodes if isinstance(node.op, LoopEnd)}

        def sources(node: Node) -> tuple[Node, ...]:
            control = (controls[node.op.loop],) if isinstance(node.op, Carry) else ()
            return *self._sources(node), *control

        return _dependents(self.nodes, self.variables, sources)

    def _sources(self, node: Node) -> tuple[Node, ...]:
        if node in self._nexts:
            return node.args[0], self._nexts[node]
        return node.args[:1] if node.ends_loop else node.args


def reached(starts: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found, pending = set(), list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += neighbours(node)
    return found


def _dependents(
    nodes: Iterable[Node], starts: list[Node], sources: Callable[[Node], Iterable[Node]]
) -> set[Node]:
    users = defaultdict(list)
    for node in nodes:
        for source in sources(node):
            users[source].append(node)
    return reached(starts, users.__getitem__)


def _is_given(node: Node, own: set[Loop]) -> bool:
    if isinstance(node.op, Carry | LoopIndex):
        return node.op.loop not in own
    return isinstance(node.op, Input | CallNumber | CallArray)


def _nested(nodes: list[Node]) -> list[Step]:
    nests: dict[Loop | None, Nest] = {}
    for node in nodes:
        if isinstance(node.op, LoopEnd):
            ending = Ending.of(node.args)
            nest = nests.setdefault(node.op.loop, Nest(node.op.loop, ending.step, ending.control))
            if ending.control in ending.nexts:
                nest.nexts[ending.control] = ending.nexts[ending.control]
            nest.nexts |= ending.nexts
            nest.ends.append(node)
    steps: list[Step] = []
    for node in nodes:
        own = nests[node.loop].steps if node.loop in nests else steps
        if not isinstance(node.op, LoopEnd | Carry | LoopIndex):
            own.append(node)
        elif isinstance(node.op, LoopEnd) and node is (nest := nests[node.op.loop]).ends[0]:
            read = [*(arg for step in nest.steps for arg in reads(step)), *nest.nexts.values(), *nest.stacked]
            nest.outer = {each: None for each in read if each.loop is not nest.loop}
            own.append(nest)
    return steps


def reads(step: Step) -> Sequence[Node]:
    if isinstance(step, Node):
        return step.args
    count = [step.control] if step.is_counted else []
    return [*step.outer, *(carry.args[0] for carry in step.nexts), *count]


def replay(b: Calculus, steps: Iterable[Step], values: Values) -> None:
    """Builds them again, but for those that `values` has already."""
    for step in steps:
        if isinstance(step, Nest):
            finals, stacks = step.repeat(b, values, step.firsts(values), iteration(b, step, values))
            values |= step.ended(zipped(step.nexts, finals), zipped(step.stacked, stacks))
        elif step not in values:
            b.line = step.line
            values[step] = b.add(step.op, tuple(values[arg] for arg in step.args), step.shape, step.dtype)


def iteration(b: Calculus, nest: Nest, values: Values) -> Body:
    def body(index: Node, carries: list[Node]) -> tuple[list[Node], list[Node]]:
        inner = nest.entered(values, index, carries)
        replay(b, nest.steps, inner)
        return [inner[each] for each in nest.nexts.values()], [inner[each] for each in nest.stacked]

    return body


def zipped(old: Iterable[Node], new: Iterable[Node]) -> Values:
    return dict(zip(old, new, strict=True))
