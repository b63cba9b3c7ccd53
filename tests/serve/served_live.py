"""Functions with no whole plan, for the server's tests to serve."""

import numpy as np

import fusegl

_seen = []


@fusegl.jit(host_calls=False)
def head(x):
    y = np.tanh(x) * 2
    for _ in range(int(x[0]) % 7):
        y = y + float(y.max())
    return {"head": y[: int(x[0])], f"class{int(x[1])}": y[y > 0]}


def counted(x):
    _seen.append(1)
    return len(_seen)


def doubled(x):
    if x.max() > 0:
        x *= 2


def checked(x):
    if x.min() < 0:
        raise ValueError("x must not be negative")
    assert x.max() < 9, "x is too large"
    return float("hunter2") if x[0] == 5 else x[int(x[0])]


def greedy(x, way: int):
    n = int(x[0])
    if way == 0:
        return np.zeros(n).sum()
    if way == 1:
        return np.broadcast_to(x[0], (n,))
    if way == 2:
        return list(range(n))
    pieces = []
    while True:
        pieces.append(np.empty(n))


def outer(x):
    return x[:, None] * x


def bells(x):
    return np.exp(-((x[:, None] - x) ** 2) / 2) * x + 1


def endless(x):
    while x.sum() > 0:
        x = x * 1
