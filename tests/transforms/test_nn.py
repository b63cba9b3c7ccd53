"""Derivatives and batches of `fusegl.nn`."""

from functools import partial

import numpy as np
import pytest

import fusegl
from fusegl import nn
from tests.transforms.helpers import assert_close, check_transforms, check_vmap, interpreted, normal

INF = np.inf
MASK = np.array([[1, 1, 0, 1], [0, 0, 0, 0], [0, 1, 0, 0]], bool)  # with an empty row and a lone key
TOKENS = np.array([[1, 3, 1], [1, 0, 3]])
QKV = (2, 3, 5), (2, 4, 5), (2, 4, 2)


def unrolled_lstm(xs, h, c, *weights):
    for x in xs:
        h, c = nn.lstm_cell(x, (h, c), *weights)
    return h, c


def scanned_gru(xs, h, *weights):
    def step(h, x):
        h = nn.gru_cell(x, h, *weights, gate_activation=nn.hard_sigmoid)
        return h, h

    return fusegl.scan(step, h, xs)


ACTIVATIONS = (
    "linear relu relu6 leaky_relu elu selu softplus softsign sigmoid tanh erf hard_sigmoid silu gelu "
    "softmax log_softmax hardmax"
)
# A name starts with its function's. Each has the shapes of the arguments.
LAYERS = {name: (lambda x, name=name: getattr(nn, name)(4 * x), (5, 6)) for name in ACTIVATIONS.split()} | {
    "leaky_relu by its slope": (nn.leaky_relu, (7,), (7,)),
    "elu by alpha": (nn.elu, (7,), ()),
    "elu_grad": (nn.elu_grad, (7,), (7,)),
    "softplus past its threshold": (partial(nn.softplus, threshold=0.2), (9,), (9,)),
    "gelu by tanh": (partial(nn.gelu, approximate="tanh"), (7,)),
    "squared_difference": (nn.squared_difference, (2, 3), (3,)),
    "softmax with a mask": (lambda x: nn.softmax(np.where(MASK, x, -INF), 0)[:, :2], (3, 4)),
    "log_softmax with a mask": (lambda x: nn.log_softmax(x + np.array([0, -INF, 0]))[:, ::2], (2, 3)),
    "dense": (nn.dense, (2, 3, 4), (5, 4), (5,)),
    "layer_norm": (lambda x, w, b: nn.layer_norm(x, (3, 4), w, b), (2, 3, 4), (3, 4), (3, 4)),
    "batch_norm": (lambda x, m, v, w, b: nn.batch_norm(x, m, v * v + 1, w, b), (2, 3, 4), *[(3,)] * 4),
    "embedding with repeats": (lambda w: nn.embedding(TOKENS, w) ** 2, (5, 3)),
    "one_hot": (lambda w: nn.one_hot(TOKENS, 4) @ w, (4, 3)),
    "conv1d": (partial(nn.conv1d, padding="same", dilation=2), (3, 9), (2, 3, 4), (2,)),
    "conv2d": (partial(nn.conv2d, stride=(2, 1), padding=1, groups=2), (2, 4, 6, 5), (6, 2, 3, 2), (6,)),
    "conv3d": (partial(nn.conv3d, stride=2, dilation=(1, 2, 3)), (1, 2, 4, 5, 7), (2, 2, 2, 2, 2)),
    "conv_transpose1d": (partial(nn.conv_transpose1d, stride=3, dilation=2), (2, 5), (2, 3, 4), (3,)),
    "conv_transpose2d": (
        partial(nn.conv_transpose2d, stride=2, padding=1, output_padding=1, groups=2),
        (2, 4, 3, 4),
        (4, 2, 3, 2),
    ),
    "conv_transpose3d": (nn.conv_transpose3d, (1, 2, 2, 3, 2), (2, 2, 2, 2, 2)),
    "max_pool1d": (lambda x: nn.max_pool1d(x, 3, 1, 1, 2), (2, 9)),
    "max_pool2d": (lambda x: nn.max_pool2d(x, 3, 2, 1, ceil_mode=True), (2, 2, 6, 7)),
    "max_pool3d": (lambda x: nn.max_pool3d(x, 2), (2, 4, 5, 4)),
    "avg_pool1d": (lambda x: nn.avg_pool1d(x, 2, 3, divisor_override=5), (2, 9)),
    "avg_pool2d": (lambda x: nn.avg_pool2d(x, 3, 2, 1, True, False), (2, 2, 6, 7)),
    "avg_pool3d": (lambda x: nn.avg_pool3d(x, 2, 1), (2, 3, 3, 4)),
    "attention by its mask": (nn.attention, *QKV, (3, 4)),
    "attention, causal": (partial(nn.attention, is_causal=True), *QKV),
    "attention with a bool mask": (partial(nn.attention, attn_mask=MASK), *QKV),
    "attention with -inf": (partial(nn.attention, attn_mask=np.where(MASK, 0, -INF)), *QKV),
    "attention in groups": (partial(nn.attention, enable_gqa=True, scale=0.3), (4, 3, 5), *QKV[1:]),
    "lstm_cell": (unrolled_lstm, (2, 2, 3), (2, 2), (2, 2), (8, 3), (8, 2), (8,), (8,)),
    "gru_cell": (scanned_gru, (3, 3), (2,), (6, 3), (6, 2), (6,), (6,)),
    "sample": (lambda logits: nn.log_softmax(logits)[nn.sample(logits, 0.6)], (5,)),
}


def case(name):
    function, *shapes = LAYERS[name]
    return function, *(normal(*shape, seed=seed) for seed, shape in enumerate(shapes, 10))


def test_every_function_has_a_case():
    assert {name.split()[0].strip(",") for name in LAYERS} == set(nn.__all__)


@pytest.mark.parametrize("name", LAYERS)
def test_first_order(name):
    check_transforms(*case(name), order=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
def test_second_order(name):
    check_transforms(*case(name))


def gradient(function, *args):
    return interpreted(fusegl.grad(lambda *args: function(*args).sum()))(*args)


@pytest.mark.parametrize(
    ("function", "points", "slopes"),
    [
        (nn.relu, [-INF, -0.0, 0, 1e-300, INF], [0, 0, 0, 1, 1]),
        (nn.relu6, [-1, 0, 3, 6, 7], [0, 0, 1, 0, 0]),
        (nn.leaky_relu, [-1, 0, 1], [0.01, 1, 1]),
        (nn.hard_sigmoid, [-2.5, 0, 2.5], [0, 0.2, 0]),
        (partial(nn.elu, alpha=2.0), [-INF, 0, 1000], [0, 2, 1]),
        (nn.softsign, [0], [1]),
        (nn.softplus, [-1000, 0, 1000], [0, 0.5, 1]),
        (nn.sigmoid, [-1000, 0, 1000], [0, 0.25, 0]),
        (nn.silu, [-1000, 0, 1000], [0, 0.5, 1]),
        (nn.gelu, [-1000, 0, 1000], [0, 0.5, 1]),
        (partial(nn.gelu, approximate="tanh"), [-1e200, 0, 1e200], [0, 0.5, 1]),
    ],
)
def test_slopes_at_kinks_and_far_out(function, points, slopes):
    x = np.array(points, float)
    assert_close(gradient(function, x), np.array(slopes))
    _, change = interpreted(lambda x: fusegl.jvp(function, [x], [np.ones_like(x)]))(x)
    assert_close(change, np.array(slopes))


def test_a_windows_ties_share_its_gradient():
    x = np.array([[1.0, 1, 0, 2, 2, 2]])
    assert_close(gradient(lambda x: nn.max_pool1d(x, 3), x), np.array([[3, 3, 0, 2, 2, 2]]) / 6)


@pytest.mark.parametrize(
    "function", [nn.softmax, nn.log_softmax, lambda x: nn.attention(x, np.eye(3), np.eye(3))]
)
def test_equal_scores_are_no_kink(function):
    check_transforms(function, np.array([[0.0, 0, 0], [2, 2, 1]]))


def test_attention_keeps_the_small_gradient_of_a_near_certainty():
    """The weights sum to just 1."""
    keys, values = np.array([[0.0], [-50]]), np.array([[1.0], [3]])
    found = gradient(lambda keys: nn.attention(np.ones((1, 1)), keys, values), keys)
    np.testing.assert_allclose(found[1], 2 * np.exp(-50))


@pytest.mark.parametrize("mask", [MASK, np.where(MASK, 0, -INF)])
def test_what_is_masked_gets_a_gradient_of_zero(mask):
    loss = fusegl.grad(lambda *qkv: np.sin(nn.attention(*qkv, mask)).sum(), (0, 1, 2))
    query, key, value = interpreted(loss)(*(normal(*shape) for shape in QKV))
    assert not query[:, 1].any() and not key[:, 2].any() and not value[:, 2].any()
    assert query[:, 0].all() and key[:, 0].all() and value[:, 0].all()


def test_indices_may_be_mapped_and_are_still_checked():
    def lookup(tokens, weight):
        return nn.embedding(tokens, weight), nn.one_hot(tokens, 5)

    weight, tokens = normal(5, 3), np.stack([TOKENS, TOKENS[::-1], 4 - TOKENS])
    check_vmap(lookup, TOKENS, weight, rows=(tokens, normal(3, 5, 3)))
    with pytest.raises(IndexError, match="embedding"):
        fusegl.vmap(nn.embedding, (0, None))(tokens + 1, np.float32(weight))


def test_float16_has_float16_gradients():
    function, *args = case("conv2d")
    halves = [np.float16(each) for each in args]
    found = gradient(function, *halves)
    assert found.dtype == np.float16
    assert_close(found, gradient(function, *args), 2e-3)
