"""Merges a tile's neighbouring loads into wide fetches, and its results into wide stores."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from fusegl.codegen.scalars import Scalars
from fusegl.codegen.ssa import Body
from fusegl.ir.index import Index

TEXEL = 16  # bytes in a wide fetch


class Reader:
    """All of one kernel's loads from one buffer, which is bound as single words or as texels of four.

    Loads whose indices differ by small constants form a run, and share its words. A run that may start
    anywhere in a texel fetches one texel more, and shifts the words into place.
    """

    def __init__(self, name: str, dtype: np.dtype, indices: Iterable[Index], texture: bool) -> None:
        self.name, self.dtype, self._texture = name, dtype, texture
        self._origins: dict[Index, Index] = {}  # for each load, the byte at which its run starts
        wide = []
        for run in _runs({index * dtype.itemsize for index in indices}):
            # Start from the boundary before it, if its distance from one is always the same.
            known = next(size for size in (TEXEL, 4, 1) if run[0].step % size == 0)
            self._origins.update(dict.fromkeys(run, run[0] - run[0].constant % known))
            span = run[-1].constant - run[0].constant + dtype.itemsize
            wide.append(span > 4 if known == TEXEL else span >= TEXEL)
        self.words = 4 if any(wide) else 1

    def load(self, index: Index, body: Body, scalars: Scalars) -> str:
        byte = index * self.dtype.itemsize
        origin = self._origins[byte]
        first, shift = divmod(byte.constant - origin.constant, 4)
        words = [self._word(origin, first + i, body) for i in range(-(-self.dtype.itemsize // 4))]
        return scalars.unpack(words, 8 * shift, self.dtype)

    def _word(self, origin: Index, position: int, body: Body) -> str:
        """The four bytes that start `4 * position` bytes after `origin`."""
        start, spill = divmod(origin, 4)
        low = self._aligned_word(start, position, body)
        if not spill.terms:
            return low
        high = self._aligned_word(start, position + 1, body)
        bits = body.assign("int", "shift", str(spill * 8))
        # In two steps, as a shift by 32 is undefined.
        return body.assign("uint", "word", f"{low} >> {bits} | {high} << 8 << (24 - {bits})")

    def _aligned_word(self, start: Index, position: int, body: Body) -> str:
        if self.words == 1:
            return body.assign("uint", f"{self.name}_word", self._fetch(start + position))
        texel, lane = divmod(start, 4)

        def word(offset: int) -> str:
            return (
                body.assign("uvec4", f"{self.name}_texel", self._fetch(texel + offset // 4))
                + "."
                + "xyzw"[offset % 4]
            )

        def shifted(offset: int, distance: int) -> str:
            """The word at `offset`, moved on by those bits of `lane` that are worth `distance` or less."""
            if distance < lane.step:
                return word(offset + lane.constant)
            taken = body.assign("bool", "shifted", f"({lane.varying.factor_text} & {distance}) != 0")
            choices = shifted(offset + distance, distance // 2), shifted(offset, distance // 2)
            return body.assign("uint", "word", f"{taken} ? {choices[0]} : {choices[1]}")

        return shifted(position, 2) if lane.terms else word(position + lane.constant)

    def _fetch(self, index: Index) -> str:
        if self._texture:
            return f"texelFetch({self.name}, {index})" + ".x" * (self.words == 1)
        return f"{self.name}[{index}]"


def _runs(offsets: set[Index]) -> list[list[Index]]:
    by_varying = defaultdict(list)
    for offset in offsets:
        by_varying[offset.terms].append(offset)
    runs: list[list[Index]] = []
    for group in by_varying.values():
        group.sort(key=lambda offset: offset.constant)
        for previous, offset in zip([None, *group], group, strict=False):
            if previous is None or offset.constant - previous.constant > TEXEL:
                runs.append([])
            runs[-1].append(offset)
    return runs


class Writer:
    """Stores a tile of consecutive elements, which fills whole words."""

    def __init__(self, name: str, dtype: np.dtype, tile: int, pairs: bool) -> None:
        self.name, self.dtype = name, dtype
        count = tile * dtype.itemsize // 4
        self._words = next(width for width in (4, 2, 1) if count % width == 0)
        self._stores = count // self._words
        # llvmpipe stores one component at a time, so two words go as one double. The bits stay as they are.
        self._pairs = pairs and self._words > 1
        self.glsl_type = ({2: "double", 4: "dvec2"} if self._pairs else {1: "uint", 2: "uvec2", 4: "uvec4"})[
            self._words
        ]

    def store(self, tile: Index, values: list[str], body: Body, scalars: Scalars) -> None:
        words = self._packed([scalars.pack(value, self.dtype) for value in values], body)
        for i in range(self._stores):
            parts = words[i * self._words : (i + 1) * self._words]
            if self._pairs:
                parts = [
                    f"packDouble2x32(uvec2({low}, {high}))"
                    for low, high in zip(parts[::2], parts[1::2], strict=True)
                ]
            body.lines.append(
                f"{self.name}[{tile * self._stores + i}] = {self.glsl_type}({', '.join(parts)});"
            )

    def _packed(self, elements: list[str], body: Body) -> list[str]:
        size, hint = self.dtype.itemsize, f"{self.name}_bits"
        if size == 8:
            return [f"{body.assign('uvec2', hint, element)}.{half}" for element in elements for half in "xy"]
        shifted = [
            f"{element} << {bits}" if (bits := 8 * size * i % 32) else element
            for i, element in enumerate(elements)
        ]
        return [
            body.assign("uint", hint, " | ".join(shifted[i : i + 4 // size]))
            for i in range(0, len(shifted), 4 // size)
        ]
