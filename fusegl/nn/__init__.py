"""Building blocks of neural networks. Inside `jit` they fuse; outside it they compute with NumPy."""

from fusegl.nn._activations import (
    elu,
    elu_grad,
    erf,
    gelu,
    hard_sigmoid,
    leaky_relu,
    linear,
    relu,
    relu6,
    selu,
    sigmoid,
    silu,
    softplus,
    softsign,
    squared_difference,
    tanh,
)

__all__ = [
    "elu",
    "elu_grad",
    "erf",
    "gelu",
    "hard_sigmoid",
    "leaky_relu",
    "linear",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softplus",
    "softsign",
    "squared_difference",
    "tanh",
]
