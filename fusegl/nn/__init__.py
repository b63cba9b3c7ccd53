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
from fusegl.nn._attention import attention
from fusegl.nn._convolution import conv1d, conv2d, conv3d
from fusegl.nn._dense import dense
from fusegl.nn._lookup import embedding, one_hot
from fusegl.nn._normalization import batch_norm, layer_norm
from fusegl.nn._pooling import avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d
from fusegl.nn._recurrent import gru_cell, lstm_cell
from fusegl.nn._sampling import sample
from fusegl.nn._softmax import hardmax, log_softmax, softmax
from fusegl.nn._transposed import conv_transpose1d, conv_transpose2d, conv_transpose3d

__all__ = [
    "attention",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "dense",
    "elu",
    "elu_grad",
    "embedding",
    "erf",
    "gelu",
    "gru_cell",
    "hard_sigmoid",
    "hardmax",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "lstm_cell",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "one_hot",
    "relu",
    "relu6",
    "sample",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softsign",
    "squared_difference",
    "tanh",
]
