"""Packs a tile's results into words, and stores them as widely as their alignment allows."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from fusegl.codegen.loads import runs
from fusegl.codegen.scalars import Scalars
from fusegl.codegen.ssa import Body
from fusegl.ir.index import Atom, Index


class Store(NamedTuple):
    index: Index
    value: str
    guard: str  # empty for always


class Writer:
    """All of one kernel's stores to one buffer. `combine` is a scatter's."""

    def __init__(
        self, name: str, dtype: np.dtype, stores: list[Store], pairs: bool, combine: str = "set"
    ) -> None:
        self.name, self.dtype, self._combine = name, dtype, combine
        by_guard: dict[str, dict[Index, str]] = defaultdict(dict)
        for index, value, guard in stores:
            by_guard[guard][index * dtype.itemsize] = value
        self.offsets = {offset for values in by_guard.values() for offset in values}  # in bytes
        self._runs = [
            (run[0], [values[offset] for offset in run], guard)
            for guard, values in by_guard.items()
            for run in runs(values, dtype.itemsize)
        ]
        width = math.gcd(
            16,
            *(
                math.gcd(first.step, first.constant, len(run) * dtype.itemsize)
                for first, run, _ in self._runs
            ),
        )
        # Invocations that share a word change their parts of it atomically.
        self.is_atomic = width < 4 or combine != "set"
        self.unit = 4 if self.is_atomic else width
        self.start = min(offset.constant for offset in self.offsets) // self.unit
        # llvmpipe stores one component at a time, so two words go as one double. The bits stay as they are.
        self._pairs = pairs and self.unit > 4
        types = {8: "double", 16: "dvec2"} if self._pairs else {4: "uint", 8: "uvec2", 16: "uvec4"}
        self.glsl_type = types[self.unit] if combine == "set" else "int"

    def store(self, body: Body, scalars: Scalars) -> None:
        for first, values, guard in self._runs:
            statements = self._atomic if self.is_atomic else self._wide
            for statement in statements(first, values, body, scalars):
                body.do(f"if ({guard}) {statement}" if guard else statement)

    def _element(self, position: Index) -> str:
        return f"{self.name}[{position - self.start + Index(0, [(Atom(f'{self.name}_start', 0, 0), 1)])}]"

    def _wide(self, first: Index, values: list[str], body: Body, scalars: Scalars) -> list[str]:
        words = self._words([scalars.pack(value, self.dtype) for value in values], body)
        count, statements = self.unit // 4, []
        for i in range(0, len(words), count):
            parts = words[i : i + count]
            if self._pairs:
                parts = [
                    f"packDouble2x32(uvec2({low}, {high}))"
                    for low, high in zip(parts[::2], parts[1::2], strict=True)
                ]
            statements.append(
                f"{self._element(first // self.unit + i // count)} = {self.glsl_type}({', '.join(parts)});"
            )
        return statements

    def _words(self, elements: list[str], body: Body) -> list[str]:
        size, hint = self.dtype.itemsize, f"{self.name}_bits"
        if size == 8:
            return [f"{body.assign('uvec2', hint, element)}.{half}" for element in elements for half in "xy"]
        if size == 4:
            return elements
        shifted = [
            f"{each} << {bits}" if (bits := 8 * size * i % 32) else each for i, each in enumerate(elements)
        ]
        return [
            body.assign("uint", hint, " | ".join(shifted[i : i + 4 // size]))
            for i in range(0, len(shifted), 4 // size)
        ]

    def _atomic(self, first: Index, values: list[str], body: Body, scalars: Scalars) -> list[str]:
        statements = []
        for i, value in enumerate(values):
            position, byte = divmod(first + i * self.dtype.itemsize, 4)
            word, shift = self._element(position), (byte * 8).factor_text
            if self._combine != "set":
                statements.append(f"atomic{self._combine.title()}({word}, {value});")
                continue
            statements.append(f"atomicAnd({word}, ~({(1 << 8 * self.dtype.itemsize) - 1:#x}u << {shift}));")
            statements.append(f"atomicOr({word}, {scalars.pack(value, self.dtype)} << {shift});")
        return statements
