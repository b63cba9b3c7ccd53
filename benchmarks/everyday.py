"""Programs that fusegl wasn't tuned for. Each maker takes about how many elements the input should have."""

import math

import numpy as np

from benchmarks import networks, programs, simulations, workloads
from benchmarks.workloads import normal, uniform


def rows(n, width=256, seed=0):
    return normal(seed, max(1, n // width), width)


def square(n, seed=0):
    return normal(seed, math.isqrt(n), math.isqrt(n))


def positions(n, high, seed=0):
    return np.random.default_rng(seed).integers(high, size=n)


def rms_norm(x, gain):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gain


def adam(p, g, m, v):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return p - 1e-3 * m / (np.sqrt(v) + 1e-8), m, v


def gabor(x, y):
    along, across = 0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x
    return np.exp(-(along**2 + 0.25 * across**2) / 2) * np.cos(4 * along)


def dense_gelu(x, layers):
    for weights, bias in layers:
        x = x @ weights + bias
        x = 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))
    return x


def layers(width):
    return [(normal(i, width, width) / math.sqrt(width), normal(i + 6, width) / 8) for i in range(6)]


def attention(q, k, v):
    return workloads.softmax(q @ k.swapaxes(-1, -2) / 8) @ v


def pair_forces(x, i, j):
    d = x[i] - x[j]
    pull = d / ((d * d).sum(axis=1, keepdims=True) + 1) ** 2
    forces = np.zeros_like(x)
    np.add.at(forces, i, pull)
    np.subtract.at(forces, j, pull)
    return forces


def robust_scores(x):
    low, middle, high = np.percentile(x, [25, 50, 75])
    return np.tanh((x - middle) / (high - low))


def top_five(x):
    return np.sort(np.partition(x, -5)[:, -5:])


def lattice(n, axis):
    side = max(8, math.isqrt(n // 9))
    return simulations.lattice(side, side, axis)


EVERYDAY = {
    "add": (np.add, lambda n: (normal(0, n), normal(1, n))),
    "axpy": (programs.axpy, lambda n: (normal(0, n), normal(1, n))),
    "exp": (np.exp, lambda n: (normal(0, n),)),
    "relu, float64": (lambda x: np.maximum(x * 2 + 1, 0), lambda n: (normal(0, n).astype(float),)),
    "add_elu_sigmoid": (workloads.add_elu_sigmoid, lambda n: (normal(0, n), normal(1, n))),
    "Adam step": (adam, lambda n: (normal(0, n), normal(1, n), normal(2, n), uniform(3, 0, 1, n))),
    "Gabor patch": (gabor, lambda n: (square(n), square(n, 1))),
    "softmax": (workloads.softmax, lambda n: (rows(n),)),
    "RMS norm": (rms_norm, lambda n: (rows(n), normal(1, 256))),
    "sobel": (workloads.sobel, lambda n: (square(n),)),
    "transpose": (programs.transpose, lambda n: (square(n),)),
    "lookup": (lambda x, i: x[i] * 2, lambda n: (normal(0, 1000), positions(n, 1000))),
    "full_sum": (programs.full_sum, lambda n: (uniform(0, 0, 1, n),)),
    "column_sums": (programs.column_sums, lambda n: (rows(n),)),
    "standardise": (lambda x: (x - x.mean(0)) / (x.std(0) + 1), lambda n: (rows(n),)),
    "row_argmax": (programs.row_argmax, lambda n: (rows(n),)),
    "cumsum": (np.cumsum, lambda n: (uniform(0, 0, 1, n).astype(float),)),
    "matvec": (programs.matvec, lambda n: (rows(n), normal(1, 256))),
    "dense_relu": (workloads.dense_relu, lambda n: (rows(n), normal(1, 256, 256), normal(2, 256))),
    "six layers with GELU": (dense_gelu, lambda n: (rows(n // 4, 512), layers(512))),
    "attention": (attention, lambda n: [normal(i, 4, math.isqrt(n // 4), 64) for i in range(3)]),
    "LSTM step": (networks.lstm_step, lambda n: networks.lstm_inputs(max(1, n // 4096))),
    "sort": (np.sort, lambda n: (normal(0, n),)),
    "argsort": (np.argsort, lambda n: (np.random.default_rng(0).random(n),)),
    "percentile": (lambda x: np.percentile(x, 90), lambda n: (normal(0, n),)),
    "row medians": (lambda x: np.median(x, axis=1), lambda n: (rows(n),)),
    "robust scores": (robust_scores, lambda n: (normal(0, n),)),
    "top five": (top_five, lambda n: (rows(n),)),
    "histogram": (lambda x: np.histogram(x, 64, (-4, 4))[0], lambda n: (normal(0, n),)),
    "weighted bincount": (
        lambda i, w: np.bincount(i, w, 1000),
        lambda n: (positions(n, 1000), normal(1, n).astype(float)),
    ),
    "pair forces": (
        pair_forces,
        lambda n: (normal(0, 2000, 3), *(positions(n // 4, 2000, i) for i in (1, 2))),
    ),
    "lattice Boltzmann step": (simulations.populations_first, lambda n: lattice(n, 0)),
    "the same, populations last": (simulations.populations_last, lambda n: lattice(n, 2)),
}
