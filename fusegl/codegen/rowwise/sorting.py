"""The two kernels of a merge sort."""

from typing import NamedTuple

from fusegl.codegen.reductions import Emitter
from fusegl.codegen.rowwise.networks import Record, chosen, in_order, through
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import Expression, Variable, call, infix, select
from fusegl.codegen.ssa.statements import Assign
from fusegl.codegen.tiles import Tiles
from fusegl.ir import networks
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, Index, flatten
from fusegl.ir.primitives.rowwise import MergeRuns, SortBlocks


class BlockSort:
    """A tile is a whole row, which goes through a sorting network."""

    def __init__(self, node: Node, tiles: Tiles, body: Body) -> None:
        self._node, self._points, self._body = node, [lane.coords for lane in tiles.lanes], body

    def operands(self) -> list[tuple[Node, Coords]]:
        return [(self._node.args[0], coords) for coords in self._points]

    def emit(self, out: Emitter) -> dict[Coords, Expression]:
        words, size = [out.value(*read) for read in self.operands()], self._node.op_as(SortBlocks).words
        records = [words[start : start + size] for start in range(0, len(words), size)]
        return _by_point(self._points, through(self._body, networks.sorting(len(records)), records))


class _Pair(NamedTuple):
    """Two runs that lie side by side, and how many of their merged records come before some position."""

    start: Expression
    middle: Expression
    end: Expression
    done: Expression


class Merge:
    """A binary search finds where the invocation's row starts in both runs: its place on the merge path.

    Then each tile takes a block from each run. With the second reversed, the lesser of each two records are
    the next of the result, in an order that a bitonic network can sort.
    """

    def __init__(self, node: Node, tiles: Tiles, body: Body) -> None:
        self._node, self._tiles, self._body, self._op = node, tiles, body, node.op_as(MergeRuns)
        self._count = node.size // self._op.words
        self._probes = [Index.variable(body.name("probe"), self._count + 1) for _ in range(2)]
        self._heads = [Index.variable(body.name("head"), self._count + 1) for _ in range(2)]

    def operands(self) -> list[tuple[Node, Coords]]:
        positions = [*self._probes, *(head + i for head in self._heads for i in range(self._op.block))]
        return [(self._node.args[1], ()), *(read for position in positions for read in self._reads(position))]

    def emit(self, out: Emitter) -> dict[Coords, Expression]:
        body, block, loop = self._body, self._op.block, self._tiles.row
        points, run = [lane.coords for lane in self._tiles.lanes], out.value(self._node.args[1], ())
        taken = self._search(out, self._pair((points[0][0], Index()), run))

        pair = self._pair(points[0], run)
        so_far = body.declare("int", body.name("so_far"), select(infix(pair.done, "==", 0), 0, taken), loop)
        starts = infix(pair.start, "+", so_far), infix(infix(pair.middle, "+", pair.done), "-", so_far)
        first_left, second_left = (
            self._int(infix(end, "-", body.declare("int", head.only_variable, start)))
            for head, start, end in zip(self._heads, starts, (pair.middle, pair.end), strict=True)
        )
        lesser, counts = [], []
        for i, j in enumerate(reversed(range(block))):
            first, second = self._record(out, self._heads[0] + i), self._record(out, self._heads[1] + j)
            is_spent = self._bool(infix(j, ">=", second_left))
            wins = self._bool(infix(is_spent, "||", in_order(body, first, second)))
            wins = self._bool(infix(self._bool(infix(i, "<", first_left)), "&&", wins))
            lesser.append(chosen(body, wins, first, second))
            counts.append(call("int", wins))
        body.do(Assign(taken, infix(so_far, "+", *counts)), loop)
        return _by_point(points, through(body, networks.bitonic_merging(block), lesser))

    def _search(self, out: Emitter, pair: _Pair) -> Variable:
        """How many of the records that are done come from the first run."""
        body = self._body
        least = call("max", 0, infix(pair.done, "-", infix(pair.end, "-", pair.middle)))
        most = call("min", pair.done, infix(pair.middle, "-", pair.start))
        low = body.declare("int", body.name("taken"), least)
        high = body.declare("int", body.name("most"), most)
        loop, _ = body.open(body.root, self._op.length.bit_length())
        loop.condition = infix(low, "<", high)
        middle = infix(low, "+", infix(infix(high, "-", low), ">>", 1))
        guess = body.declare("int", body.name("guess"), middle, loop)
        places = infix(pair.start, "+", guess), infix(infix(pair.middle, "+", pair.done), "-", guess, 1)
        for probe, place in zip(self._probes, places, strict=True):
            body.declare("int", probe.only_variable, place)
        is_taken = in_order(body, *(self._record(out, probe) for probe in self._probes))
        body.do(Assign(low, select(is_taken, infix(guess, "+", 1), low)), loop)
        body.do(Assign(high, select(is_taken, high, guess)), loop)
        body.close(loop)
        return low

    def _pair(self, coords: Coords, run: Expression) -> _Pair:
        """The one that the result's word at these coordinates comes from."""
        position, length = flatten(coords, self._node.shape) // self._op.words, self._op.length
        within = self._int(position % length)
        list_end = self._int(call("min", infix(infix(position, "-", within), "+", length), self._count))
        done = self._int(infix(within, "&", infix(infix(2, "*", run), "-", 1)))
        start = self._int(infix(position, "-", done))
        middle = self._int(call("min", infix(start, "+", run), list_end))
        return _Pair(start, middle, self._int(call("min", infix(middle, "+", run), list_end)), done)

    def _reads(self, position: Index) -> list[tuple[Node, Coords]]:
        return [(self._node.args[0], (position * self._op.words + i,)) for i in range(self._op.words)]

    def _record(self, out: Emitter, position: Index) -> Record:
        return [out.value(*read) for read in self._reads(position)]

    def _int(self, expression: Expression) -> Variable:
        return self._body.assign("int", "place", expression)

    def _bool(self, expression: Expression) -> Variable:
        return self._body.assign("bool", "wins", expression)


def _by_point(points: list[Coords], records: list[Record]) -> dict[Coords, Expression]:
    return dict(zip(points, (word for record in records for word in record), strict=True))
