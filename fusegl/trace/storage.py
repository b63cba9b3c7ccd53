"""The memory that an array and its views share."""

import itertools
from dataclasses import dataclass

import numpy as np

from fusegl.ir.graph import Node
from fusegl.ir.line import Line
from fusegl.trace import recording
from fusegl.trace.recording import refuse

clock = itertools.count()  # tells which storage a call has made


@dataclass
class _Doubt:
    """Shared by storages that are one in NumPy for some memory layouts, and separate for others."""

    writes: int = 0
    line: Line | None = None  # of the last one


class Storage:
    def __init__(self, contents: Node | np.ndarray, contiguous: bool) -> None:
        self._contents = contents  # a captured array stays out of the graph until it is read
        self.contiguous = contiguous  # whether NumPy's array is known to be in C order, with no gaps
        self.is_captured = isinstance(contents, np.ndarray)
        self.made, self.reads = next(clock), 0
        self.aliases: dict[Storage, Node] = {}  # others that may be the same memory, as they were
        self._doubt: _Doubt | None = None
        self._writes_seen = 0
        if (current := recording.thread.recording) and current.demand:
            current.demand.storages.add(self)

    @property
    def held(self) -> Node | None:
        """Its node, for a look that counts as no read. None while a captured array is out of the graph."""
        return self._contents if isinstance(self._contents, Node) else None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._contents.shape

    @property
    def dtype(self) -> np.dtype:
        return self._contents.dtype

    @property
    def varies(self) -> bool:
        return isinstance(self._contents, Node) and self._contents.varies

    @property
    def is_untouched(self) -> bool:
        """Whether nothing has read it or may share it."""
        return not (self.reads or self.aliases or self._doubt)

    @property
    def is_current(self) -> bool:
        """Whether nothing that may be the same memory has been written since."""
        if self.aliases and any(other._contents is not node for other, node in self.aliases.items()):
            return False
        return not self._doubt or self._doubt.writes == self._writes_seen

    @property
    def node(self) -> Node:
        self.reads += 1
        if (self._doubt or self.aliases) and not self.is_current:
            raise refuse(
                "Whether this write shows in another array depends on whether reshape or ravel made a "
                "view or a copy, and so on a memory layout that isn't known. Call .copy() before "
                "reshaping, or pass C-contiguous arguments.",
                self._doubt.line if self._doubt else None,
            )
        if isinstance(self._contents, np.ndarray):
            self._contents = recording.constant(self._contents, recording.supported(self._contents.dtype))
        return self._contents

    def replace(self, node: Node) -> None:
        current = recording.active()
        if current.mapped_since and (self.is_captured or self.made < current.mapped_since):
            raise refuse(
                "Under vmap, a function can't write to an array that all rows share. Return the values."
            )
        if self.is_captured:
            raise refuse(
                "The function writes to a captured array, which a plan can't do. "
                "Pass the array as an argument, or copy it."
            )
        if self.made < current.read_only_before:
            raise refuse("A loop's condition can't write to an array. Do that in the body.")
        if current.loops and self.made < current.loops[-1].began:
            current.loops[-1].written.setdefault(self, self.node)
        self._contents = node
        if self._doubt:
            self._doubt.line = recording.user_line()
            self._writes_seen = self._doubt.writes = self._doubt.writes + 1

    def reset(self, node: Node) -> None:
        """Like `replace`, for a change that the function didn't make."""
        self._contents = node

    def may_be(self, other: "Storage") -> bool:
        """Whether NumPy's two arrays may be one."""
        return other in self.aliases or (self._doubt is not None and self._doubt is other._doubt)

    def view_or_copy(self, node: Node) -> "Storage":
        """For what NumPy may or may not have copied. After a write to either, the other is unknown."""
        other = Storage(node, contiguous=False)
        other._doubt = self._doubt = self._doubt or _Doubt()
        other._writes_seen, other.is_captured = self._writes_seen, self.is_captured
        return other
