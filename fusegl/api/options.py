"""The options of `jit` that say how a function is compiled."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    precision: int | None = None
    fuse: bool = True
    fullgraph: bool = False
    host_calls: bool = True
    flush_to_zero: bool = False
    is_partial: bool = (
        False  # no option of the user's: the plan is a part of a program, which uses its results
    )

    def __post_init__(self) -> None:
        if self.precision not in (None, 32, 64):
            raise ValueError(f"precision must be None, 32 or 64, not {self.precision!r}")


def chosen(
    precision: int | None,
    fuse: bool,
    fullgraph: bool | None,
    host_calls: bool | None,
    flush_to_zero: bool = False,
) -> Options:
    """With the defaults that `FUSEGL_STRICT` gives."""
    is_strict = os.environ.get("FUSEGL_STRICT", "") not in ("", "0")
    return Options(
        precision,
        fuse,
        is_strict if fullgraph is None else fullgraph,
        not is_strict if host_calls is None else host_calls,
        flush_to_zero,
    )
