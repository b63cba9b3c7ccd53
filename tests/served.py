"""Functions for the server's tests to serve."""

import os
import time

import fusegl


def echo(x):
    return x


def affine(x, y, scale=2.0, *, shift=0):
    return {"sum": x * scale + y + shift, "total": y.sum()}


def both(x):
    return x + 1, x > 0


@fusegl.jit(static_argnames=("shape", "axis"))
def folded(x, shape, axis=0):
    return x.reshape(shape).sum(axis)


def doubled(x, /):
    x *= 2


def outer(x):
    return x[:, None] * x


def taken(x, index):
    return x[index]


def branching(x):
    return x if x.sum() > 0 else -x


def broken(x, fault: int):
    if fault == 0:
        raise fusegl.DeviceError("the device was lost")
    if fault == 1:
        raise SystemExit
    return x, "text"


def held(x):
    """Its trace lasts as long as the test likes."""
    wait_for_release()
    return x + 1


def wait_for_release():
    os.mkdir("waiting")
    while not os.path.exists("released"):
        time.sleep(0.01)


SERVED = ["echo", "affine", "both", "folded", "doubled", "outer", "taken", "branching", "broken"]
