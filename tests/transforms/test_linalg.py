"""Derivatives and batches of `np.linalg`."""

import numpy as np
import pytest
from numpy import linalg

import fusegl
from tests.transforms.helpers import (
    as_shaders,
    assert_close,
    check_derivatives,
    check_transforms,
    check_vmap,
    complex_normal,
    interpreted,
    normal,
)

slow = pytest.mark.slow
KINDS = pytest.mark.parametrize("random", [normal, pytest.param(complex_normal, marks=slow)])


def definite(random, *shape):
    """Either triangle makes it so, but they differ."""
    return random(*shape) + np.diag(np.arange(2, shape[-1] + 2) * 4.0)


def projectors(vectors):
    """They don't depend on the vectors' phases."""
    return vectors[..., :, None, :] * vectors[..., None, :, :].conj()


def eigh(a, triangle):
    values, vectors = linalg.eigh(a, triangle)
    return values, projectors(vectors)


def svd(a, **options):
    u, s, vh = linalg.svd(a, **options)
    count = s.shape[-1]
    rest = u[..., count:], vh.mT[..., count:]
    pairs = u[..., :, None, :count] * vh.mT[..., None, :, :count]
    return s, pairs, *(projectors(each).sum(-1) for each in rest)


def complete_qr(a):
    q, r = linalg.qr(a, "complete")
    return q[..., : a.shape[-1]], projectors(q[..., a.shape[-1] :]).sum(-1), r


SQUARE = {
    "inv": linalg.inv,
    "det": lambda a: linalg.det(a / 8),
    "slogdet": lambda a: tuple(linalg.slogdet(a)),
    "cholesky": linalg.cholesky,
    "upper cholesky": lambda a: linalg.cholesky(a, upper=True),
    "eigvalsh": linalg.eigvalsh,
    "upper eigvalsh": lambda a: linalg.eigvalsh(a, "U"),
}
HOST_SQUARE = {
    "eigh": lambda a: eigh(a, "L"),
    "upper eigh": lambda a: eigh(a, "u"),
    "eig": lambda a: tuple(linalg.eig(a + 0.5j * a.mT)),
    "eigvals": lambda a: linalg.eigvals(a + 0j),
    "hermitian svd": lambda a: svd(a, hermitian=True),
    "hermitian pinv": lambda a: linalg.pinv(a, hermitian=True),
    "cond": lambda a: [linalg.cond(a, p) for p in (None, -2, 1, "fro")],
    "power": lambda a: linalg.matrix_power(a / 8, -2),
}
RECTANGULAR = {
    "svd": svd,
    "reduced svd": lambda a: svd(a, full_matrices=False),
    "norms": lambda a: [linalg.matrix_norm(a, ord=order) for order in (2, -2, "nuc")],
    "pinv": linalg.pinv,
    "truncated pinv": lambda a: linalg.pinv(a, 0.7),
    "qr": lambda a: tuple(linalg.qr(a)),
    "r": lambda a: linalg.qr(a, "r"),
    "complete qr": complete_qr,
}


@KINDS
@pytest.mark.parametrize(
    "shape",
    [(2, 3, 3), *(pytest.param(each, marks=slow) for each in [(9, 9), (1, 1), (2, 2), (4, 4), (2, 5, 5)])],
)
@pytest.mark.parametrize("name", SQUARE)
def test_functions_with_shaders_for_small_matrices(name, shape, random):
    check_transforms(SQUARE[name], definite(random, *shape))


@KINDS
@pytest.mark.parametrize(
    "name",
    ["eigh", "eig", *(pytest.param(each, marks=slow) for each in HOST_SQUARE if each not in ("eigh", "eig"))],
)
def test_host_calls_on_square_matrices(name, random):
    check_transforms(HOST_SQUARE[name], definite(random, 2, 3, 3))


@KINDS
@pytest.mark.parametrize(
    "shape", [(2, 4, 2), *(pytest.param(each, marks=slow) for each in [(3, 5), (3, 3), (1, 3), (3, 1)])]
)
@pytest.mark.parametrize("name", RECTANGULAR)
def test_host_calls_on_any_matrices(name, shape, random):
    check_transforms(RECTANGULAR[name], random(*shape), tolerance=1e-5)


@KINDS
@pytest.mark.parametrize("size", [3, 9])
@pytest.mark.parametrize(
    ("stack", "right"),
    [pytest.param((2,), None, marks=slow), pytest.param((), (2, 1), marks=slow), ((2, 1), (3, 10))],
)
def test_solve_broadcasts(size, stack, right, random):
    shape = (size,) if right is None else (right[0], size, right[1])
    check_transforms(linalg.solve, definite(random, *stack, size, size), random(*shape, seed=1))


@pytest.mark.parametrize("size", [2, 9])
def test_solve_with_constants_and_mixed_dtypes(size):
    a, b = definite(normal, size, size), normal(size, seed=1)

    def function(x, y):
        whole = a.astype(int)
        return (
            linalg.solve(x, b),
            linalg.solve(whole, y),
            linalg.solve(x * (1 + 1j), y),
            linalg.solve(x, y * 1j),
        )

    check_transforms(function, a, b, order=1)


@KINDS
@pytest.mark.parametrize(("shape", "right", "rcond"), [((2, 4), (2,), None), ((3, 3), (3, 2), 0.5)])
def test_least_squares(shape, right, rcond, random):
    check_transforms(lambda a, b: linalg.lstsq(a, b, rcond), random(*shape), random(*right, seed=1))


@slow
@KINDS
def test_overdetermined_least_squares(random):
    check_derivatives(lambda a, b: linalg.lstsq(a, b), random(5, 2), random(5, seed=1))


def test_overdetermined_least_squares_need_full_rank():
    gradient = fusegl.grad(lambda a: linalg.lstsq(a, np.ones(3))[0].sum())
    with pytest.raises(fusegl.TraceError, match="full rank"):
        interpreted(gradient)(np.array([[1.0, 0], [2, 0], [3, 0]]))


@pytest.mark.parametrize("size", [2, 5, *(pytest.param(each, marks=slow) for each in (3, 4, 9))])
def test_determinants_of_singular_matrices(size):
    stack = np.stack([normal(size, size), normal(size, size), normal(size, size), np.eye(size)])
    stack[0, 0], stack[1, :2], stack[2, 0] = 0, 0, stack[2, 1]
    check_derivatives(linalg.det, stack)


@pytest.mark.underflows
@pytest.mark.parametrize("run", [interpreted, fusegl.jit])
@pytest.mark.parametrize("size", [2, 9])
def test_a_singular_matrix_has_no_logarithmic_derivative_and_spoils_no_other(size, run):
    stack = np.stack([np.zeros((size, size)), 2 * np.eye(size)]).astype(np.float32)
    gradient = run(fusegl.grad(lambda a: linalg.slogdet(a).logabsdet.sum()))(stack)
    assert np.isnan(gradient[0]).all()
    assert_close(gradient[1], np.eye(size) / 2)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    "values",
    [
        linalg.eigvalsh,
        linalg.svdvals,
        lambda a: linalg.eigh(a)[0],
        lambda a: linalg.svd(a)[1],
        lambda a: linalg.eig(a + 0j)[0],
    ],
)
def test_repeated_values_do_no_harm_without_their_vectors(values, dtype):
    check_derivatives(lambda a: (values(a) ** 2).sum(), np.diag([2, 2, 0]).astype(dtype), order=1)


def test_a_second_derivative_at_repeated_eigenvalues_is_not_a_wrong_number():
    gradient = fusegl.grad(lambda a: (linalg.eigvalsh(a) ** 2).sum())
    change = interpreted(lambda a, v: fusegl.jvp(gradient, (a,), (v,))[1])(np.eye(2), np.ones((2, 2)))
    assert not np.isfinite(change[1, 0])


def test_only_the_triangle_that_is_read_has_a_gradient():
    for function in (linalg.cholesky, linalg.eigvalsh):
        gradient = interpreted(fusegl.grad(lambda a, f=function: (f(a) ** 3).sum()))(definite(normal, 3, 3))
        np.testing.assert_array_equal(gradient != 0, np.tri(3))


def test_a_batch_is_one_host_call(monkeypatch):
    shapes, svd = [], linalg.svd

    def counted(a, **options):
        shapes.append(a.shape)
        return svd(a, **options)

    batched, stack = fusegl.jit(fusegl.vmap(linalg.svdvals)), normal(5, 3, 3).astype(np.float32)
    batched.lower(stack)
    with monkeypatch.context() as patches:
        patches.setattr(linalg, "svd", counted)
        values = batched(stack)
    assert shapes == [(5, 3, 3)]
    assert_close(values, linalg.svdvals(stack))


def test_ranks_and_tolerances():
    check_vmap(linalg.matrix_rank, normal(2, 3, 3))
    check_transforms(lambda a, cutoff: linalg.pinv(a, cutoff), normal(2, 3, 3), np.array([0.5, 0.7]), order=1)


@pytest.mark.underflows
@pytest.mark.parametrize("size", [2, 9])
def test_a_batch_raises_what_one_of_its_rows_would(size):
    stack = np.stack([np.eye(size), np.zeros((size, size))]).astype(np.float32)
    with pytest.raises(linalg.LinAlgError, match="Singular"):
        fusegl.jit(fusegl.vmap(linalg.inv))(stack)


@pytest.mark.parametrize(
    ("size", "dtype"), [(2, np.float32), *(pytest.param(each, np.complex64, marks=slow) for each in (3, 9))]
)
def test_as_shaders(size, dtype):
    def loss(a, b):
        total = (
            linalg.solve(a, b).sum() + linalg.det(a / 20) + linalg.slogdet(a)[1] + linalg.cholesky(a).sum()
        )
        return (total + linalg.eigvalsh(a)[0] + linalg.qr(a).R.sum()).real

    random = normal if dtype is np.float32 else complex_normal
    args, gradients = (
        (definite(random, 40, size, size), random(40, size)),
        fusegl.vmap(fusegl.grad(loss, (0, 1))),
    )
    got = as_shaders(gradients)(*(each.astype(dtype) for each in args))
    assert [each.dtype for each in got] == [dtype, dtype]
    assert_close(got, interpreted(gradients)(*args), 1e-4)
