"""A user's GLSL."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from fusegl.ir.line import Line


class Table(NamedTuple):
    """An array that a user's GLSL reads at any position."""

    name: str
    glsl_type: str
    rank: int


@dataclass(frozen=True, eq=False)
class Snippet:
    """A user's GLSL function, and the Python line that defined it."""

    name: str
    parameters: tuple[str, ...]  # with their types
    body: str
    line: Line | None
    result: str = "float"
    tables: tuple[Table, ...] = ()
    constants: tuple[tuple[str, int], ...] = ()

    @property
    def has_loop(self) -> bool:
        return bool(re.search(r"\b(for|while)\b", self.body))
