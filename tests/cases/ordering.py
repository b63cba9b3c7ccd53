"""Sorts, selections and scatters that are large enough to take the algorithms for long rows."""

import numpy as np

DTYPES = ["?", "i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
LONG = 140_001  # elements, from which a row is selected from without a sort


def awkward(*shape, dtype="f4", seed=0):
    """Half of any bits at all, and half of a few extreme values, which tie."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        info = np.finfo(dtype)
        pool = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, info.smallest_subnormal, -info.tiny / 2, info.max]
    else:
        pool = [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1, 0, 1]
    bits = rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]
    return np.where(rng.random(shape) < 0.5, bits, rng.choice(np.array(pool, dtype), shape))


def slots(size, count, seed=0):
    """The last bin stays empty."""
    return np.random.default_rng(seed).integers(0, size - 1, count)


def at(ufunc):
    def update(x, i, v):
        x = x.copy()
        ufunc.at(x, i, v)
        return x

    return update


def stable_top(x, count, largest):
    """The positions of the least or the largest in each row, with ties in their own order."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if largest else ranks, stable=True)[..., :count]


def assert_partitioned(got, x, ranks):
    ordered = np.sort(x)
    for part, want in zip(np.split(got, ranks, -1), np.split(ordered, ranks, -1), strict=True):
        np.testing.assert_array_equal(np.sort(part), want, strict=True)
    np.testing.assert_array_equal(got[..., ranks], ordered[..., ranks])
