"""Any dtype as one or two int32 words that compare as its values are sorted, the first word first."""

from collections.abc import Sequence

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.dtypes import FLOAT32, INT32, INT64, UINT32
from fusegl.ir.graph import Node


def to_words(b: Builder, values: Node) -> list[Node]:
    """`from_words` gives the same bits back. So -0.0 comes before 0.0, and NaNs, which come last, differ."""
    key = to_key(b, values)
    if key.dtype == INT32:
        return [key]
    high = b.cast(b.apply("right_shift", key, b.constant(32, INT64)), INT32)
    return [high, sign_flipped(b, b.cast(key, INT32))]


def to_tying_words(b: Builder, values: Node) -> list[Node]:
    """The same, but that both zeros are equal, and so are all NaNs."""
    if values.dtype.kind == "f":
        zero = b.constant(0, values.dtype)
        values = b.apply("where", b.compare("equal", values, zero), zero, values)
        values = b.apply("where", b.compare("isnan", values), b.constant(np.nan, values.dtype), values)
    return to_words(b, values)


def from_words(b: Builder, words: Sequence[Node], dtype: np.dtype) -> Node:
    key = words[0]
    if len(words) == 2:
        low = b.cast(b.cast(sign_flipped(b, words[1]), UINT32), INT64)
        key = b.apply("bitwise_or", b.apply("left_shift", b.cast(key, INT64), b.constant(32, INT64)), low)
    return from_key(b, key, dtype)


def from_key(b: Builder, key: Node, dtype: np.dtype) -> Node:
    if dtype.kind == "f":
        key = b.bitcast(_by_sign(b, b.apply("add", key, _negative_nans(b, key.dtype))))
    elif dtype.kind == "u" and dtype.itemsize >= 4:
        key = sign_flipped(b, key)
    return b.cast(key, dtype)


def to_key(b: Builder, values: Node) -> Node:
    """The same words as one int32 or int64."""
    dtype = values.dtype
    if dtype.kind == "f":
        bits = b.bitcast(b.cast(values, np.promote_types(dtype, FLOAT32)))
        # The NaNs with a sign would come first. They wrap around to the end.
        return b.apply("subtract", _by_sign(b, bits), _negative_nans(b, bits.dtype))
    key = b.cast(values, INT64 if dtype.itemsize == 8 else INT32)
    return sign_flipped(b, key) if dtype.kind == "u" and dtype.itemsize >= 4 else key


def _by_sign(b: Builder, bits: Node) -> Node:
    """A float's bits count down from -0.0, and this makes them count up. It undoes itself."""
    mirrored = b.apply("bitwise_xor", bits, b.constant(np.iinfo(bits.dtype).max, bits.dtype))
    return b.apply("where", b.compare("less", bits, b.constant(0, bits.dtype)), mirrored, bits)


def _negative_nans(b: Builder, integer: np.dtype) -> Node:
    """How many there are."""
    return b.constant(2 ** np.finfo(f"f{integer.itemsize}").nmant - 1, integer)


def sign_flipped(b: Builder, key: Node) -> Node:
    return b.apply("bitwise_xor", key, b.constant(np.iinfo(key.dtype).min, key.dtype))
