"""`vmap`: each node that depends on the variables gets a new first axis."""

from collections.abc import Iterable

from fusegl.ir.batch import Batch
from fusegl.ir.calculus import Calculus
from fusegl.ir.graph import Node
from fusegl.transforms.program import Nest, Program, Step, Values, replay, zipped


def in_batches(b: Calculus, program: Program, values: Values, size: int) -> None:
    """`values` has the free nodes, and the variables with that axis. It gets the rest."""
    _Batching(b, program.dependents(), size).run(program.steps, values)


class _Batching:
    def __init__(self, b: Calculus, batched: set[Node], size: int) -> None:
        self._b, self._batched, self._size = b, batched, size

    def run(self, steps: Iterable[Step], values: Values) -> None:
        b = self._b
        for step in steps:
            if isinstance(step, Nest):
                self._loop(step, values)
            elif step not in self._batched:
                replay(b, [step], values)
            elif not step.size or not self._size:
                values[step] = b.full((self._size, *step.shape), 0, step.dtype)
            else:
                b.line = step.line
                values[step] = step.op.batched(
                    b, Batch(b, step, tuple(values[arg] for arg in step.args), self._size)
                )

    def _as(self, carry: Node, value: Node) -> Node:
        return self._b.broadcast_to(value, (self._size, *carry.shape)) if carry in self._batched else value

    def _loop(self, nest: Nest, values: Values) -> None:
        """If the rows have counts of their own, it goes on for the last. The others keep their carries."""
        b, is_ragged = self._b, nest.control in self._batched
        has_flag = is_ragged and not nest.is_counted  # one more carry, for whether any row goes on
        first_own = 1 if has_flag else 0

        def body(index: Node, own: list[Node]) -> tuple[list[Node], list[Node]]:
            inner = nest.entered(values, index, own[first_own:])
            self.run(nest.steps, inner)
            nexts = [self._as(carry, inner[value]) for carry, value in nest.nexts.items()]
            if is_ragged:
                going = inner[nest.control] if has_flag else b.compare("less", index, values[nest.control])
                nexts = [
                    self._chosen(going, new, inner[carry])
                    for carry, new in zip(nest.nexts, nexts, strict=True)
                ]
            return flagged(nexts), [inner[node] for node in nest.stacked]

        def flagged(carries: list[Node]) -> list[Node]:
            return [b.reduce("bitwise_or", carries[0], False), *carries] if has_flag else carries

        b.line = nest.loop.line
        firsts = flagged(list(map(self._as, nest.nexts, nest.firsts(values))))
        count = values[nest.control] if nest.is_counted else None
        if count and is_ragged:
            count = b.reduce("maximum", count, 0)
        finals, stacks = b.repeat(count, nest.loop.trips, firsts, body, nest.loop.is_rolled)
        for position, node in enumerate(nest.stacked):
            if node in self._batched:
                stacks[position] = b.transpose(stacks[position], [1, 0, *range(2, len(node.shape) + 2)])
        values |= nest.ended(zipped(nest.nexts, finals[first_own:]), zipped(nest.stacked, stacks))

    def _chosen(self, going: Node, new: Node, old: Node) -> Node:
        return self._b.apply(
            "where", self._b.reshape(going, (self._size,) + (1,) * (len(old.shape) - 1)), new, old
        )
