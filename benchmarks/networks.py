"""The workloads with loops and layers."""

import numpy as np

import fusegl
from benchmarks.workloads import normal
from fusegl import nn


def mandelbrot(re, im):
    """`workloads.mandelbrot`, with `fori_loop`."""

    def step(_, state):
        x, y, count = state
        inside = x * x + y * y <= 4
        return np.where(inside, x * x - y * y + re, x), np.where(inside, 2 * x * y + im, y), count + inside

    start = np.zeros_like(re), np.zeros_like(im), np.zeros(re.shape, np.int32)
    return fusegl.fori_loop(0, 200, step, start)[2]


def plane():
    return np.meshgrid(
        np.linspace(-2, 1, 1024, dtype=np.float32), np.linspace(-1.5, 1.5, 1024, dtype=np.float32)
    )


def lstm_step(x, h, c, w, u, b):
    def sigmoid(z):
        return 1 / (1 + np.exp(-z))

    i, f, g, o = np.split(x @ w + h @ u + b, 4, axis=-1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def lstm_inputs(batch, features=128, hidden=256):
    state = normal(0, batch, features), normal(1, batch, hidden), normal(2, batch, hidden)
    return (
        *state,
        normal(3, features, 4 * hidden) / 16,
        normal(4, hidden, 4 * hidden) / 16,
        normal(5, 4 * hidden),
    )


def convolution(x, weights):
    return nn.conv2d(x, weights, padding=1)


def convolution_inputs(batch):
    return normal(0, batch, 64, 56, 56), normal(1, 64, 64, 3, 3) / 24


def rotate(x, passes):
    """One tiny kernel a pass, which can't run inside a shader, and reads another buffer each time."""
    return fusegl.fori_loop(0, passes, lambda i, x: np.roll(x, 1) + i % 2, x)
