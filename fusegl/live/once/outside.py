"""The surroundings of a function that may change them."""

from types import FunctionType
from typing import Any

import numpy as np

from fusegl.ir import dtypes
from fusegl.ir.graph import Node
from fusegl.live.once.keys import Keys
from fusegl.live.once.readers import Readers
from fusegl.live.whole.outside import Outside
from fusegl.trace import recording
from fusegl.trace.recording import refuse
from fusegl.trace.tracer import Tracer


class ChangingOutside(Outside):
    """A captured array's stand-in may be written to. The array itself gets the values later."""

    caches: Any  # a `Caches`

    def __init__(self, largest_constant: float) -> None:
        super().__init__(0, largest_constant)
        self._synced: dict[
            int, tuple[np.ndarray, Node]
        ] = {}  # by its id, what each array and its stand-in held
        self.entered: dict[FunctionType, None] = {}
        self.keys = Keys()
        self.readers = Readers(self.keys)
        self.stores: list[tuple[Any, Any]] = []  # what has been changed, and what was put in it

    def enter(self, function: FunctionType) -> None:
        super().enter(function)
        self.entered[function] = None

    def mark(self, value: Any, label: str) -> Any:
        if not self.holds(value):
            self.readers.note_settings(value)
        return super().mark(value, label)

    def forget(self) -> None:
        """Anything may have changed."""
        self._guards.clear()
        self._opened.clear()

    def snapshot(self, array: np.ndarray) -> None:
        """No later call needs a guard."""

    def _stand_in(self, array: Any) -> Any:
        if not dtypes.is_supported(array.dtype):
            return super()._stand_in(array)
        copy = np.array(array)
        self.mark(copy, self.label(array))
        stand_in = super()._stand_in(copy)
        memory = stand_in._storage
        memory.is_captured, memory.made = False, 0  # it is older than any loop
        stand_in._writable = not isinstance(array, np.ndarray) or array.flags.writeable
        self._synced[id(array)] = copy, memory.node
        return stand_in

    def written(self) -> list[tuple[Any, Tracer]]:
        """The arrays that are behind their stand-ins."""
        pairs = ((*self.lifted[key], node) for key, (_, node) in self._synced.items())
        found = [(array, stand_in) for array, stand_in, node in pairs if stand_in._storage.held is not node]
        arrays = [array for array, _ in self.lifted.values() if isinstance(array, np.ndarray)]
        for array, _ in found:
            if any(
                other is not array and np.shares_memory(array, other)
                for other in arrays
                if type(array) is np.ndarray
            ):
                raise refuse(
                    f"The function writes to {self.label(array)}, which shares memory with another array "
                    "that it finds there already. Take the views inside the function."
                )
        return found

    def write_back(self, array: Any, values: np.ndarray) -> None:
        array[...] = values
        self._synced[id(array)] = values, self.lifted[id(array)][1]._storage.node

    def reread(self) -> None:
        """After code that we can't see into, which may have written to any of them."""
        for key, (before, node) in self._synced.items():
            array, stand_in = self.lifted[key]
            now = np.asarray(array)
            if (
                stand_in._storage.held is node
                and now.tobytes() != before.astype(now.dtype, copy=False).tobytes()
            ):
                stand_in._storage.reset(recording.constant(now, now.dtype))
                self._synced[key] = now.copy(), stand_in._storage.node
