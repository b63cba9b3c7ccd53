"""The primitive by which a plan hands work to NumPy."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from fusegl.artifact import Layout, Routine
from fusegl.ir.primitives.base import Primitive, Typed


@dataclass(frozen=True)
class HostCall(Primitive):
    """A routine of the host's, on its arguments' buffers."""

    routine: Routine = field(compare=False)
    layouts: tuple[Layout, ...]  # of each argument, and then of the result
    nanoseconds: float = field(compare=False)  # as estimated
    reason: str = field(compare=False)
    key: Hashable  # of the routine, whose options may hold arrays
    is_foldable = is_loop_local = False

    @property
    def is_library_call(self) -> bool:
        return self.routine.name == "library"

    @property
    def is_transform(self) -> bool:
        return self.routine.name.endswith("fftn")

    @property
    def name(self) -> str:
        return self.numpy_name.rpartition(".")[2] if self.is_library_call else self.routine.name

    @property
    def numpy_name(self) -> str:
        """A ufunc's method has the ufunc as its option."""
        if self.is_library_call:
            return str(self.routine.options[0].function).replace("numpy", "np")
        if self.routine.name == "select":
            return "np.partition"
        if self.is_transform:
            return f"{self.routine.options[0]}.{self.routine.name}".replace("numpy", "np")
        ufuncs = (each for each in self.routine.options if isinstance(each, str))
        return ".".join(["np", *ufuncs, self.routine.name])

    @property
    def detail(self) -> str:
        return "" if self.is_library_call else ", ".join(map(repr, self.routine.options))

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return len(args) + 1 == len(self.layouts)
