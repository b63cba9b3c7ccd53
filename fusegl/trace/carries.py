"""What a loop's carry may hold, and how it may change from one iteration to the next."""

from typing import Any, NamedTuple

import numpy as np

from fusegl.ir import dtypes
from fusegl.ir.shape import Shape
from fusegl.trace import trees, weak
from fusegl.trace.recording import refuse


class Kind(NamedTuple):
    shape: Shape
    dtype: np.dtype
    weak: bool  # a Python number, which takes the dtype of what it meets

    @classmethod
    def of(cls, leaf: Any) -> "Kind":
        if weak.is_number(leaf):
            return cls((), np.dtype(leaf.__class__), True)
        return cls(leaf.shape, dtypes.native(leaf.dtype), False)

    @property
    def sample(self) -> Any:
        return self.dtype.type().item() if self.weak else self.dtype

    def __str__(self) -> str:
        if self.weak:
            return f"a Python {type(self.sample).__name__}"
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


def leaves(tree: Any, name: str) -> dict[str, Any]:
    """By their names. A None is part of the structure."""
    found = {path: leaf for path, leaf in trees.named(tree, name).items() if leaf is not None}
    for path, leaf in found.items():
        if not weak.is_number(leaf) and not (hasattr(leaf, "shape") and hasattr(leaf, "dtype")):
            raise refuse(
                f"{path} is a {type(leaf).__name__}. A loop takes arrays and numbers, in tuples, lists "
                "and dicts if you like; its body can read anything else from outside."
            )
    return found


def filled(tree: Any, values: Any) -> Any:
    """The inverse of `leaves`."""
    unused = iter(values)
    return trees.rebuild(tree, lambda leaf: None if leaf is None else next(unused))


def matched(before: dict[str, Kind], carry: Any) -> tuple[list[Any], dict[str, Kind]]:
    """The leaves that an iteration returned, and the kinds that hold both them and what it was given."""
    after = leaves(carry, "carry")
    if after.keys() != before.keys():
        raise refuse(
            f"The loop's carry changes its structure: the body is given {', '.join(before) or 'nothing'}, "
            f"and returns {', '.join(after) or 'nothing'}. Return the same nesting."
        )
    return [after[name] for name in before], {
        name: _common(name, kind, Kind.of(after[name])) for name, kind in before.items()
    }


def _common(name: str, old: Kind, new: Kind) -> Kind:
    if old == new:
        return old
    if old.shape == new.shape and (old.weak or new.weak):
        common = Kind(old.shape, np.result_type(old.sample, new.sample), old.weak and new.weak)
        if common in (old, new):
            return common
    if old.shape != new.shape:
        what, cure = "shape", "Give it its final shape before the loop"
    else:
        what, cure = "dtype", "Cast it with astype, before the loop or in the body"
    raise refuse(f"The loop's {name} changes its {what}: it starts as {old}, and becomes {new}. {cure}.")
