"""Zero times infinity in the chain rule is 0 only where that is the derivative."""

import numpy as np
import pytest
from scipy import special

import fusegl
from fusegl import grad, jvp, nn
from fusegl.transforms.singular import POLES, ROOTS
from tests.transforms.helpers import as_shaders, assert_close, differences, interpreted, normal
from tests.transforms.test_records import FLOAT_OPS, Applied, arity

pytestmark = pytest.mark.underflows

X = np.array([0.0, 4, 9])
KEPT = np.array([False, True, True])


def summed(function):
    return lambda x: np.sum(function(x))


def both_modes(function):
    def gradients(x):
        columns = fusegl.vmap(lambda v: jvp(summed(function), (x,), (v,))[1])(np.eye(len(x), dtype=x.dtype))
        return grad(summed(function))(x), columns

    return gradients


def hessians(function, x):
    gradient = grad(summed(function))

    def forward_and_backward(x, v):
        return jvp(gradient, (x,), (v,))[1], grad(lambda x: gradient(x) @ v)(x)

    return interpreted(forward_and_backward)(x, normal(len(x)))


def across_iterations(x):
    y = x
    for _ in range(20):
        y = np.sqrt(y * y * 1 + x)
    return y * (y + 0)


def by_rows(x, first=0):
    roots = np.sqrt(x)
    return fusegl.fori_loop(first, 3, lambda i, total: total + roots[i] * roots[i], x[0] * 0)


HIDDEN = {
    "two roots": lambda x: np.sqrt(x) * np.sqrt(x),
    "a cubed root": lambda x: np.cbrt(x) ** 3,
    "the root of a cube": lambda x: np.cbrt(x**3),
    "the root of a product": lambda x: np.cbrt(np.prod(np.stack([x, x, x]), 0)),
    "fractional powers": lambda x: (x**0.25) ** 4,
    "the power of a cube": lambda x: (x**3) ** (1 / 3),
    "the root of a power": lambda x: np.sqrt(x**1.5),
    "a cosine": lambda x: np.cos(np.sqrt(x)),
    "a cancellation": lambda x: np.exp(root := np.sqrt(x)) + np.exp(-root),
    "a sum": lambda x: np.sqrt(x)[:1].sum() ** 2,
    "a product": lambda x: np.sqrt(x) @ np.sqrt(x),
    "a reduction": lambda x: np.prod(np.sqrt(x)[[0, 0]]),
    "a spectrum": lambda x: abs(np.fft.fft(np.sqrt(x * [1, 0, 0]))) ** 2,
    "a choice": lambda x: np.where(x < 5, np.sin(np.sqrt(x)) ** 2, 0),
    "masked rows": lambda x: (np.sqrt(x)[:, None] @ np.ones((1, 2)))[x < 5] ** 2,
    "an angle": lambda x: np.cos(np.arccos(1 - x / 9)),
    "a logarithm": lambda x: np.exp(np.log(x)),
    "the logarithm of a cube": lambda x: np.exp(np.log(x**3) / 3),
    "a mixture": lambda x: special.logsumexp(np.log(x) + X),
    "reciprocals": lambda x: 1 / (1 / x + 1),
    "a slope": lambda x: np.arctan(1 / x),
    "complex roots": lambda x: (np.sqrt(x + 0j) * np.sqrt(x + 0j)).real,
    "a signed root": lambda x: (np.sign(x) * abs(x) ** (1 / 3)) ** 3,
    "polar coordinates": lambda x: np.hypot(x, x[0]) * np.cos(np.arctan2(x[0], x)),
    "a determinant": lambda x: (found := np.linalg.slogdet(np.diag(x))).sign * np.exp(found.logabsdet),
    "two roots of a maximum": lambda x: np.sqrt(np.maximum(x, 0)) * np.sqrt(np.maximum(x, 0)),
    "the cosine of a root of abs": lambda x: np.cos(np.sqrt(abs(x))),
    "a loop": across_iterations,
    "rows in a loop": by_rows,
}


@pytest.mark.parametrize("name", HIDDEN)
def test_a_derivative_that_zero_times_infinity_would_hide_is_nan(name):
    for gradient in interpreted(both_modes(HIDDEN[name]))(X):
        assert np.isnan(gradient[0])


@pytest.mark.parametrize("name", ["two roots", "the root of a cube", "a logarithm", "a choice"])
def test_shaders_give_nan_only_there(name):
    want = differences(HIDDEN[name], (X[1:],), (np.ones(2),))
    for gradient in as_shaders(both_modes(HIDDEN[name]))(np.float32(X)):
        np.testing.assert_allclose(gradient, [np.nan, *want], rtol=1e-4)


def overwritten(x):
    roots = np.sqrt(x)
    roots[0] = 1
    return np.sin(roots)


def iterated(x):
    for _ in range(20):
        x = np.sin(np.sqrt(x)) ** 2
    return x[KEPT]


def distances(x):
    points = np.stack([x, x * x], 1)
    return np.sqrt(((points[:, None] - points) ** 2).sum(-1))


LEFT_OUT = {
    "where": lambda x: np.where(x > 1, np.sqrt(x) ** 3, 0),
    "where, and then a curve": lambda x: np.where(x > 1, np.sqrt(x) * x[1], 0) ** 2,
    "a mask": lambda x: np.sin(np.sqrt(x))[x > 1].sum(),
    "a slice": lambda x: np.exp(np.log(x))[1:] ** 2,
    "indices": lambda x: np.sin(np.cbrt(x**3))[[1, 2, 2]],
    "a write": overwritten,
    "maximum": lambda x: np.maximum(np.cos(np.sqrt(x)), 2) + np.clip(np.sqrt(x), 1, 5) ** 3,
    "max": lambda x: np.sqrt(x).max() ** 3,
    "a sort": lambda x: np.sort(np.sqrt(x))[1:] ** 3,
    "a weight": lambda x: np.cos(np.sqrt(x)) * KEPT,
    "a factor that is held at 0": lambda x: np.maximum(x - 1, 0) * np.sqrt(x),
    "an operand that is held at 0": lambda x: np.cbrt(np.where(x > 1, x**3, 0)) ** 2,
    "a clipped operand": lambda x: np.sqrt(np.maximum(x - 1, 0)) ** 3,
    "rows of a product": lambda x: (np.sqrt(x)[:, None] @ np.ones((1, 2)))[1:] ** 3,
    "an unused output": lambda x: (np.cbrt(x) ** 3, x * x)[1],
    "after a loop": iterated,
    "rows in a loop": lambda x: by_rows(x, 1),
    "distances": distances,
    "a function of distances": lambda x: np.exp(-distances(x) / 50) * (1 + distances(x) / 50),
    "inverse distances": lambda x: np.where(np.eye(3), 0, np.exp(-1 / distances(x))),
}
SATURATED = {
    "a sigmoid": lambda x: np.sqrt(1 / (1 + np.exp(-(np.sqrt(x + 1) - 2) * 3000))),
    "tanh": lambda x: np.tanh((x - 1) * 1000) ** 2 + nn.softplus((x - 1) * 1000),
    "a masked softmax": lambda x: np.sqrt(nn.softmax(x / x.max() + np.where(KEPT, 0, -np.inf))) * X,
    "a softmax by hand": lambda x: np.sqrt((e := np.exp(np.where(KEPT, x, -np.inf))) / e.sum()) * X,
    "data at a pole": lambda x: 1 / (1 + (x[1] / X) ** 2),
}


@pytest.mark.parametrize("function", [*LEFT_OUT.values(), *SATURATED.values()], ids=[*LEFT_OUT, *SATURATED])
def test_what_is_left_out_or_saturated_leaks_no_nan(function):
    """The differences go only upwards, as some have no values below 0."""
    with np.errstate(all="ignore"):
        want = [(np.sum(function(X + v * 1e-7)) - np.sum(function(X.copy()))) / 1e-7 for v in np.eye(3)]
    for gradient in interpreted(both_modes(function))(X):
        assert_close(gradient, np.array(want), 1e-4)


@pytest.mark.parametrize(
    "name", ["where", "where, and then a curve", "a mask", "a slice", "indices", "a write"]
)
def test_nor_does_it_leak_into_a_hessian(name):
    want = hessians(LEFT_OUT[name], X + 1e-9)[0]
    for product in hessians(LEFT_OUT[name], X):
        assert_close(product, want)


def test_distances_have_a_hessian_despite_their_diagonal():
    gradient = interpreted(grad(summed(distances)))
    assert_close(hessians(distances, X)[0], differences(gradient, (X,), (normal(3),)))


@pytest.mark.parametrize("floor", [lambda d: np.maximum(d, 0), lambda d: d.clip(0, None), abs])
@pytest.mark.parametrize("root", [np.sqrt, lambda d: d**0.5])
def test_distances_from_a_gram_matrix(root, floor):
    def by_gram(x):
        points = np.stack([x, x * x], 1)
        squares = (points * points).sum(1)
        return root(floor(squares[:, None] + squares - 2 * points @ points.T))

    assert_close(interpreted(both_modes(by_gram))(X), interpreted(both_modes(distances))(X))
    np.testing.assert_array_equal(interpreted(both_modes(lambda x: root(floor(x))))(np.zeros(2)), 0)


SIZES = {
    "norm": np.linalg.norm,
    "by hand": lambda x: np.sqrt((x * x).sum()),
    "hypot": lambda x: np.hypot(x[0], x[1]),
    "complex abs": lambda x: abs(x[0] + 1j * x[1]),
}


@pytest.mark.parametrize("size", [*SIZES.values(), np.std, lambda x: np.linalg.norm(x, 3)])
@pytest.mark.parametrize("outer", [np.positive, np.cos, np.log1p, lambda r: r**3, lambda r: 1 / (1 + r)])
def test_a_size_has_the_gradient_zero_at_the_origin(size, outer):
    np.testing.assert_array_equal(interpreted(both_modes(lambda x: outer(size(x))))(np.zeros(2)), 0)


@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
def test_a_hessian_at_the_origin_is_right_or_nan(size):
    assert_close(hessians(lambda x: size(x) ** 2, np.zeros(2)), [2 * normal(2)] * 2)
    assert np.isnan(hessians(lambda x: np.cos(size(x)), np.zeros(2))).all()
    assert np.isnan(hessians(lambda x: size(x) * size(x), np.zeros(2))).all()


def test_the_tables_have_each_op_with_an_infinite_slope():
    found = set()
    for op in FLOAT_OPS:
        if op.name in ("where", "ldexp"):
            continue
        grids = [each.ravel() for each in np.meshgrid(*[[-1, 0, 0.5, 1]] * arity(op))]
        with np.errstate(all="ignore"):
            function = Applied(op, grids)
        gradient = grad(lambda args, function=function: function(*args).sum())
        if np.isinf(interpreted(gradient)(grids)).any():
            found.add(op.name)
    jumps = {"remainder", "fmod"}  # by 0, where they have no value
    assert found - jumps == {*ROOTS, *POLES} - {"arcsinh", "arctan"}


ROTATION = np.linalg.qr(normal(3, 3))[0]
REPEATED = [np.eye(3), np.diag([1.0, 1, 2]), ROTATION * [1, 1, 2] @ ROTATION.T]


def logarithm(a):
    values, vectors = np.linalg.eigh(a)
    return (vectors * np.log(values)) @ vectors.T


def by_svd(a):
    u, s, vh = np.linalg.svd(a)
    return (u * (s - 1)) @ vh


def by_eig(a):
    values, vectors = np.linalg.eig(a + 0j)
    return ((vectors * (values - 1)) @ np.linalg.inv(vectors)).real


def matrix_derivatives(function, a):
    weights, direction = normal(*np.shape(function(a)), seed=1), normal(*a.shape, seed=2)

    def weighted(a):
        return (function(a) * weights).sum()

    def both(a):
        return (grad(weighted)(a) * direction).sum(), jvp(weighted, (a,), (direction,))[1]

    return np.array(interpreted(both)(a)), differences(weighted, (a,), (direction,))


@pytest.mark.parametrize("a", REPEATED, ids=["identity", "diagonal", "rounded"])
@pytest.mark.parametrize(
    "function", [logarithm, by_svd, by_eig, grad(lambda a: np.prod(np.linalg.eigvalsh(a)))]
)
def test_the_vectors_of_a_repeated_value_give_nan(function, a):
    assert np.isnan(matrix_derivatives(function, a)[0]).all()


@pytest.mark.parametrize("a", REPEATED[1:], ids=["diagonal", "rounded"])
@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.linalg.eigh(a)[1][:, -1] ** 2,
        lambda a: np.linalg.svd(a)[0][:, 0] ** 2,
        lambda a: np.linalg.svd(a)[2][0] ** 2,
        lambda a: np.exp(np.linalg.eigh(a)[0]).sum(),
    ],
)
def test_they_spoil_no_other_result(function, a):
    found, want = matrix_derivatives(function, a)
    assert_close(list(found), [want, want], 1e-5)


def recomposed(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return (u * s) @ vh


@pytest.mark.parametrize("shape", [(2, 2), (4, 3), (3, 4)])
@pytest.mark.parametrize("function", [recomposed, lambda a: np.matmul(*np.linalg.qr(a))])
def test_the_factors_of_a_singular_matrix_are_right_or_nan(function, shape):
    for seed in range(5):
        a = np.outer(normal(shape[0], seed=seed), normal(shape[1], seed=seed + 9))
        found, want = matrix_derivatives(function, a)
        assert_close(np.where(np.isnan(found), want, found), np.full(2, want), 1e-5)


def test_a_defective_eigenvalue_gives_nan():
    found, _ = matrix_derivatives(
        lambda a: (np.linalg.eigvals(a + 0j) ** 2).sum().real, np.eye(2) + np.eye(2, k=1)
    )
    assert np.isnan(found).all()
