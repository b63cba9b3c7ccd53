"""More whole-program workloads, the speed-ups that they should reach on llvmpipe, and their odd sizes."""

from benchmarks.workloads import MATMUL, STRUCTURED, normal, uniform
from tests.cases.programs import heat_inplace

STEPS = 100


def column_sums(x):
    return x.sum(axis=0)


def full_sum(x):
    return x.sum()


def transpose(x):
    return x.T.copy()


def heat(u):
    heat_inplace(u, STEPS)
    return u


# As in `workloads`: the function, a maker of its inputs, and the most kernels that it may have.
PROGRAMS = STRUCTURED | MATMUL | {
    "column_sums": (column_sums, lambda: (normal(0, 4096, 1024),), 2),
    "full_sum": (full_sum, lambda: (uniform(0, 0, 1, 4096, 1024),), 2),
    "transpose": (transpose, lambda: (normal(0, 2048, 2048),), 1),
    "heat": (heat, lambda: (uniform(0, 0, 1, 1024, 1024),), STEPS),
}  # fmt: skip
TARGETS = {
    "sobel": 3.5,
    "softmax": 1.5,
    "layernorm_gelu": 3.5,
    "nbody": 12,
    "nearest_centre": 10,
    "dense_relu": 0.2,
    "heat": 0.9,
}
ODD_SHARE = 0.7  # of the target, at odd sizes


def odd(args):
    """Every extent but a 3 made one less."""
    return [arg[tuple(slice(extent - (extent > 3)) for extent in arg.shape)].copy() for arg in args]
