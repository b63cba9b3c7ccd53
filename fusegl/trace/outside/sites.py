"""Reads from the bytecode what is about to be done with a global or an attribute that is being loaded.

A class can't have a stand-in everywhere: `x.dtype.type is np.float32` and `except MyError` need the
real one. So a stand-in is handed out only where it is used on the spot, and can't get anywhere else.
"""

import dis
import sys
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FrameType

_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")


def use(frame: FrameType) -> str:
    """Either "call", or "part" for taking an attribute, or empty for anything else."""
    return _uses(frame.f_code).get(frame.f_lasti, "")


@lru_cache(maxsize=4096)
def _uses(code: CodeType) -> dict[int, str]:
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    uses: dict[int, str] = {}
    # A callee has a NULL next to it on the stack: above it since Python 3.13, and before that below.
    after_null = False
    for this, following in pairwise(instructions):
        is_load = this.opname in ("LOAD_GLOBAL", *_ATTRIBUTE)
        has_null = is_load and (this.opname == "LOAD_METHOD" or this.argrepr != this.argval)
        if sys.version_info >= (3, 13):
            is_called = has_null or following.opname == "PUSH_NULL"
        else:
            is_called = has_null or (after_null and this.opname in _ATTRIBUTE)
            starts_chain = after_null and this.opname in ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_DEREF")
            goes_on = (is_called or starts_chain) and following.opname in _ATTRIBUTE
            after_null = goes_on or this.opname == "PUSH_NULL"
        is_called |= this.opname == "LOAD_GLOBAL" and this.argval == "super"  # which may have no NULL
        if is_load and (is_called or following.opname in _ATTRIBUTE):
            kind = "part" if following.opname in _ATTRIBUTE else "call"
            uses |= dict.fromkeys(range(this.offset, following.offset), kind)  # its caches too
    return uses
