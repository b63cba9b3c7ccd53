"""Packs a tile's results into words, and stores them as widely as their alignment allows."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fusegl.codegen.loads import runs
from fusegl.codegen.scalars import Scalars
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import (
    Expression,
    Variable,
    call,
    element,
    infix,
    member,
    prefix,
    select,
    uint,
)
from fusegl.codegen.ssa.statements import Assign, Evaluate, If, Statement
from fusegl.ir.index import Index
from fusegl.ir.primitives import Combine
from fusegl.limits import TEXEL


class Store(NamedTuple):
    position: Index
    value: Expression
    guard: Expression | None  # None for always


class Writer:
    """All of one kernel's stores to one buffer. `combine` is a scatter's."""

    def __init__(
        self, name: str, dtype: np.dtype, stores: list[Store], schedule: Schedule, combine: Combine
    ) -> None:
        self.name, self.dtype, self._combine, self._schedule = name, dtype, combine, schedule
        self._array, self._wide = Variable(name), Variable(f"{name}_wide")
        by_guard: dict[Expression | None, dict[Index, Expression]] = defaultdict(dict)
        for index, value, guard in stores:
            by_guard[guard][index * dtype.itemsize] = value
        self.offsets = {offset for values in by_guard.values() for offset in values}  # in bytes
        self._runs = [
            (run[0], [values[offset] for offset in run], guard)
            for guard, values in by_guard.items()
            for run in runs(values, dtype.itemsize)
        ]
        sizes = (
            size
            for first, run, _ in self._runs
            for size in (first.step, first.constant, len(run) * dtype.itemsize)
        )
        width = math.gcd(schedule.widest_store, *sizes)
        # Invocations that share a word change their parts of it atomically.
        self.is_atomic = width < 4 or combine is not Combine.SET
        is_ragged = schedule.realigned_stores and not self.is_atomic and width < TEXEL
        # Either it is known where in a texel each run starts, or the shader has to find out.
        self._splits = is_ragged and all(first.step % TEXEL == 0 for first, _, _ in self._runs)
        has_long_run = any(_is_long(len(run) * dtype.itemsize) for _, run, _ in self._runs)
        self._realigns = is_ragged and has_long_run and not self._splits
        if self._splits:
            self.unit = TEXEL
        elif self.is_atomic or self._realigns:
            self.unit = 4
        else:
            self.unit = width
        least = min(offset.constant for offset in self.offsets)
        if self._realigns:
            least -= least % TEXEL
        self.start = least // self.unit
        # By name, the types under which the buffer is declared.
        if combine is not Combine.SET:
            self.arrays = {name: "int" if dtype.itemsize == 4 else "uint"}
        elif self._splits:
            self.arrays = {name: "uvec4"}
        else:
            self.arrays = {name: self._type(self.unit)}
        if self._realigns or self._splits:
            self.arrays[self._wide.name] = self._type(TEXEL)

    def _type(self, size: int) -> str:
        if self._schedule.paired_stores and size > 4:
            return {8: "double", 16: "dvec2", 32: "dvec4"}[size]
        return {4: "uint", 8: "uvec2", 16: "uvec4"}[size]

    def _joined(self, words: Sequence[Expression]) -> Expression:
        glsl_type = self._type(4 * len(words))
        if glsl_type.startswith("d"):  # the bits stay as they are
            pairs = zip(words[::2], words[1::2], strict=True)
            words = [call("packDouble2x32", call("uvec2", low, high)) for low, high in pairs]
        return words[0] if len(words) == 1 else call(glsl_type, *words)

    def _position(self, byte: Index) -> Index:
        return byte // self.unit - self.start + Index.opaque(f"{self.name}_start")

    def store(self, body: Body, scalars: Scalars) -> None:
        body.finish_fetches()
        body.uniform(f"{self.name}_start")
        for first, values, guard in self._runs:
            for statement in self._statements(first, values, body, scalars):
                body.do(statement if guard is None else If(guard, (statement,)))

    def _statements(
        self, first: Index, values: list[Expression], body: Body, scalars: Scalars
    ) -> Iterator[Statement]:
        if self.is_atomic:
            return self._atomic(first, values, scalars)
        words = packed(values, self.dtype, self.name, body, scalars)
        if self._splits:
            return self._split(first, words)
        if self._realigns and _is_long(4 * len(words)):
            return self._realigned(first, words, body)
        return self._aligned(first, words)

    def _aligned(self, first: Index, words: list[Expression]) -> Iterator[Statement]:
        count = self.unit // 4
        for i in range(0, len(words), count):
            yield Assign(
                element(self._array, self._position(first + 4 * i)), self._joined(words[i : i + count])
            )

    def _split(self, first: Index, words: list[Expression]) -> Iterator[Statement]:
        """One store for each texel that the run touches, of just the words that it has there."""
        skipped = first.constant % TEXEL // 4
        for start in range(-skipped, len(words), 4):
            part, lane = words[max(0, start) : start + 4], max(0, -start)
            position = self._position(first + 4 * start)
            if self._schedule.paired_stores and lane % 2 == len(part) % 2 == 0:
                halves = "xy"[lane // 2 :][: len(part) // 2]
                yield Assign(member(element(self._wide, position), halves), self._joined(part))
            else:
                value = call(f"uvec{len(part)}", *part) if len(part) > 1 else part[0]
                yield Assign(member(element(self._array, position), "xyzw"[lane:][: len(part)]), value)

    def _realigned(self, first: Index, words: list[Expression], body: Body) -> Iterator[Statement]:
        """A run that may start at any word: whole texels in the middle, and four single words at the ends."""
        start = body.assign("int", "start", self._position(first))
        skip = body.assign("int", "skip", infix(prefix("-", start), "&", 3))
        middle, last = words, len(words) - 4
        for distance in (2, 1):
            moved = body.assign("bool", "shifted", infix(infix(skip, "&", distance), "!=", 0))
            middle = [
                body.assign("uint", "word", select(moved, later, word))
                for word, later in zip(middle, middle[distance:], strict=False)
            ]
        texel = infix(infix(start, "+", 3), ">>", 2)
        for i in range(0, last, 4):
            yield Assign(element(self._wide, infix(texel, "+", i // 4)), self._joined(middle[i : i + 4]))
        for i in range(4):
            early = body.assign("bool", "early", infix(i, "<", skip))
            position = infix(start, "+", select(early, i, last + i))
            yield Assign(element(self._array, position), select(early, words[i], words[last + i]))

    def _atomic(self, first: Index, values: list[Expression], scalars: Scalars) -> Iterator[Statement]:
        for i, value in enumerate(values):
            byte = first + i * self.dtype.itemsize
            word, shift = element(self._array, self._position(byte)), byte % 4 * 8
            if self._combine is Combine.SET:
                own_bits = infix(uint((1 << 8 * self.dtype.itemsize) - 1), "<<", shift)
                yield Evaluate(call("atomicAnd", word, prefix("~", own_bits)))
                yield Evaluate(call("atomicOr", word, infix(scalars.pack(value, self.dtype), "<<", shift)))
            elif self.dtype.itemsize == 8:
                yield self._add_with_carry(byte, value)
            else:
                yield Evaluate(call(f"atomic{self._combine.title()}", word, value))

    def _add_with_carry(self, byte: Index, value: Expression) -> Statement:
        """Whoever makes the low word wrap carries the one, so the sum is exact in any order."""
        low, high = (element(self._array, self._position(byte + offset)) for offset in (0, 4))
        before = call("atomicAdd", low, member(value, "x"))
        carry = call("uint", infix(before, ">", prefix("~", member(value, "x"))))
        return Evaluate(call("atomicAdd", high, infix(member(value, "y"), "+", carry)))


def packed(
    values: list[Expression], dtype: np.dtype, name: str, body: Body, scalars: Scalars
) -> list[Expression]:
    """The words that hold these neighbouring elements."""
    elements, size, hint = [scalars.pack(value, dtype) for value in values], dtype.itemsize, f"{name}_bits"
    if size == 8:
        return [member(body.assign("uvec2", hint, each), half) for each in elements for half in "xy"]
    if size == 4:
        return elements
    words: list[Expression] = []
    for start in range(0, len(elements), 4 // size):
        word, *others = elements[start : start + 4 // size]
        shifted = [infix(each, "<<", 8 * size * i) for i, each in enumerate(others, start=1)]
        words.append(body.assign("uint", hint, infix(word, "|", *shifted) if shifted else word))
    return words


def _is_long(nbytes: int) -> bool:
    """Whether realigning a run pays."""
    return nbytes % TEXEL == 0 and nbytes >= 3 * TEXEL
