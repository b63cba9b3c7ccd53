"""Merges a tile's neighbouring loads into wide fetches."""

import math
from collections import defaultdict
from collections.abc import Iterable

from fusegl.codegen.forks import fork_of
from fusegl.codegen.scalars import Scalars
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import Expression, Variable, call, element, infix, member, select
from fusegl.codegen.tiles import PIXEL, TILE
from fusegl.fusion.group import Group
from fusegl.ir.graph import Node
from fusegl.ir.index import Index
from fusegl.ir.shape import has_padding
from fusegl.limits import TEXEL, Limits


class Reader:
    """All of one kernel's loads from one buffer, which is bound as single words or as texels of four.

    Loads whose indices differ by small constants form a run, and share its words. A run that may start
    anywhere in a texel fetches one texel more, and shifts the words into place.
    """

    def __init__(
        self,
        name: str,
        node: Node,
        indices: Iterable[Index],
        limits: Limits,
        same_grid: bool,
        is_packed: bool,
    ) -> None:
        self.array = "packed_inputs" if is_packed else f"{name}_data"
        self._same_grid = same_grid  # it lies in its texture as the kernel's results do
        self.name, self.dtype, self._texture = name, node.dtype, limits.texture_reads
        indices, size = list(indices), node.dtype.itemsize
        self.offsets = {index * size for index in indices}  # in bytes
        self._forks = {index: fork for index in indices if (fork := fork_of(index))}
        fetched = {index * size for index in indices if index not in self._forks}
        fetched |= {side * size for fork in self._forks.values() for side in (fork.first, fork.second)}
        if not self._forks or _texels(fetched) > _texels(self.offsets):
            self._forks, fetched = {}, self.offsets
        # An argument's buffer ends where its padding would start.
        self._may_stray = has_padding(node.shape) or any(
            offset.low < 0 or offset.high + TEXEL > node.nbytes for offset in fetched
        )
        self._origins: dict[Index, Index] = {}  # for each load, the byte at which its run starts
        self._lone: set[Index] = set()  # the runs of one element, which never goes on into another word
        self._fetches: dict[tuple[Index, Body], Expression] = {}
        self._made: dict[tuple[Index, Body], dict[tuple[int, int], Variable]] = {}  # each run's shifted words
        wide = []
        for run in runs(fetched, TEXEL):
            # Start from the boundary before it, if its distance from one is always the same.
            known = next(size for size in (TEXEL, 4, 1) if run[0].step % size == 0)
            self._origins.update(dict.fromkeys(run, run[0] - run[0].constant % known))
            if len(run) == 1 and known == 1:
                self._lone.add(self._origins[run[0]])
            span = run[-1].constant - run[0].constant + node.dtype.itemsize
            wide.append(span > 4 if known == TEXEL else span >= TEXEL)
        self._is_2d = limits.fragment
        is_long = self._texture and node.nbytes > 4 * limits.texels
        self.words = 4 if any(wide) or self._is_2d or is_long or is_packed else 1
        self.unit = 4 * self.words
        # In units. It goes in a uniform, so that kernels which read different rows are one shader.
        self.start = min(offset.constant for offset in self.offsets) // self.unit

    def load(self, index: Index, body: Body, scalars: Scalars) -> Expression:
        if not (fork := self._forks.get(index)):
            return self._element(index, body, scalars)
        glsl_type = scalars.glsl_type(self.dtype)
        first, second = (
            body.assign(glsl_type, self.name, self._element(side, body, scalars))
            for side in (fork.first, fork.second)
        )
        return select(body.assign("bool", "side", infix(fork.test, ">=", 0)), first, second)

    def _element(self, index: Index, body: Body, scalars: Scalars) -> Expression:
        byte = index * self.dtype.itemsize
        origin = self._origins[byte]
        first, shift = divmod(byte.constant - origin.constant, 4)
        words = [self._word(origin, first + i, body) for i in range(-(-self.dtype.itemsize // 4))]
        return scalars.unpack(words, 8 * shift, self.dtype)

    def _word(self, origin: Index, position: int, body: Body) -> Expression:
        """The four bytes that start `4 * position` bytes after `origin`."""
        start, spill = divmod(origin, 4)
        low = self._aligned_word(start, position, body)
        if not spill.terms:
            return low
        bits = body.assign("int", "shift", spill * 8)
        if origin in self._lone:
            return body.assign("uint", "word", infix(low, ">>", bits))
        # In two steps, as a shift by 32 is undefined.
        high = infix(self._aligned_word(start, position + 1, body), "<<", 8, infix(24, "-", bits))
        return body.assign("uint", "word", infix(infix(low, ">>", bits), "|", high))

    def _aligned_word(self, start: Index, position: int, body: Body) -> Expression:
        if self.words == 1:
            return body.fetch("uint", f"{self.name}_word", self._fetch(start + position, body))
        texel, lane = divmod(start, 4)
        made = self._made.setdefault((start, body), {})

        def word(offset: int) -> Expression:
            words = body.fetch("uvec4", f"{self.name}_texel", self._fetch(texel + offset // 4, body))
            return member(words, "xyzw"[offset % 4])

        known = math.gcd(lane.step, 4)  # the bits of `lane` below this never change

        def shifted(offset: int, distance: int) -> Expression:
            """The word at `offset`, moved on by those bits of `lane` that are worth `distance` or less."""
            if distance < known:
                return word(offset + lane.constant % known)
            if (offset, distance) not in made:
                taken = body.assign("bool", "shifted", infix(infix(lane, "&", distance), "!=", 0))
                choices = shifted(offset + distance, distance // 2), shifted(offset, distance // 2)
                made[offset, distance] = body.assign("uint", "word", select(taken, *choices))
            return made[offset, distance]

        return shifted(position, 2)

    def _fetch(self, index: Index, body: Body) -> Expression:
        """The four words of a texel share one."""
        if (fetch := self._fetches.get((index, body))) is None:
            fetch = self._fetches[index, body] = self._new_fetch(index, body)
        return fetch

    def _new_fetch(self, index: Index, body: Body) -> Expression:
        array = Variable(self.array)
        if self._is_2d and self._same_grid and index.only_variable == TILE:
            return call("texelFetch", array, Variable(PIXEL), 0)
        position = index - self.start + Index.opaque(body.uniform(f"{self.name}_start").name)
        if self._is_2d:  # a row's last pixels may lie past the end too
            texel = _at_most(position, body.uniform(f"{self.name}_last"))
            return call("fetch", array, call("int", texel), body.uniform(f"{self.name}_shift"))
        if self._texture:  # it is safe out of range
            texel = call("texelFetch", array, position)
            return member(texel, "x") if self.words == 1 else texel
        if self._may_stray:
            return element(array, _at_most(position, infix(member(array, "length()"), "-", 1)))
        return element(array, position)


def _texels(offsets: set[Index]) -> int:
    """About how many these loads take."""
    return sum((run[-1].constant - run[0].constant) // TEXEL + 1 for run in runs(offsets, TEXEL))


def _at_most(position: Expression, last: Expression) -> Expression:
    """A negative one counts as too large."""
    return call("min", call("uint", position), call("uint", last))


def packed_reads(group: Group, limits: Limits) -> list[Node]:
    """The smallest reads, if there are too few storage blocks for each to have one. The host joins them."""
    if limits.texture_reads:
        return []
    # Less the status, and a loop's saved carries.
    blocks = limits.blocks - 1 - group.iterates - len(group.outputs)
    if len(group.reads) <= blocks:
        return []
    return sorted(group.reads, key=lambda node: -node.nbytes)[blocks - 1 :]


def runs(offsets: Iterable[Index], gap: int) -> list[list[Index]]:
    """Sorts offsets into runs, in which each is at most `gap` past the one before."""
    by_varying = defaultdict(list)
    for offset in offsets:
        by_varying[offset.terms].append(offset)
    found: list[list[Index]] = []
    for group in by_varying.values():
        group.sort(key=lambda offset: offset.constant)
        for previous, offset in zip([None, *group], group, strict=False):
            if previous is None or offset.constant - previous.constant > gap:
                found.append([])
            found[-1].append(offset)
    return found
