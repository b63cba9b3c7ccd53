import numpy as np
import pytest
from numpy import linalg

import fusegl
from fusegl.errors import Doubt
from fusegl.ir.interpreter import Interpreter
from tests.helpers import assert_same, fuses_fully, has_doubles, normal, ran_as_shaders
from tests.live.helpers import assert_alike, jit_everything, jit_ordinarily

pytestmark = pytest.mark.filterwarnings("default::RuntimeWarning")  # as errors, they leave all to NumPy

SINGULAR = np.float32([[1, 2, 3], [4, 5, 6], [7, 8, 9]])


@pytest.fixture
def doubts(monkeypatch):
    """Gets an item whenever a shader leaves the answer to LAPACK."""
    raised = []
    monkeypatch.setattr(Doubt, "__init__", lambda self, message: raised.append(message))
    return raised


def matrices(*shape, dtype=np.float32, seed=0):
    values = normal(*shape, seed=seed, dtype=np.float64)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * normal(*shape, seed=seed + 100)
    return values.astype(dtype)


def well_conditioned(*shape, dtype=np.float32):
    """Their large entries lie anywhere, so they need pivoting."""
    orthogonal = linalg.qr(matrices(*shape, dtype=dtype)).Q
    return orthogonal * np.linspace(0.7, 2, shape[-1], dtype=np.float32)


def positive(*shape, dtype=np.float32):
    a = well_conditioned(*shape, dtype=dtype)
    return a @ a.mT.conj()


def hilbert(n, dtype):
    return (1 / (1 + np.add.outer(np.arange(n), np.arange(n)))).astype(dtype)


def all_six(a, s, b):
    return (
        *(linalg.solve(a, b), linalg.inv(a), linalg.det(a), linalg.slogdet(a)),
        *(linalg.cholesky(s), linalg.eigvalsh(a)),
    )


def in_shaders(doubts, function, *args, tolerance=None, **options):
    """They give NumPy's results, to a share of the largest."""
    jitted = fusegl.jit(function, **options)
    got, want = jitted(*args), function(*args)
    is_double = any(arg.dtype.char not in "fF" for arg in args)
    assert_alike(got, want, tolerance or (1e-14 if is_double else 3e-6))
    assert ran_as_shaders(jitted.lower(*args)) or (is_double and not has_doubles())
    assert not doubts
    return got


def outcome(function, *args):
    try:
        with np.errstate(all="ignore"):
            return function(*args)
    except (ValueError, TypeError) as error:
        return type(error), str(error).partition("\n")[0]


def test_on_each_device(device, doubts):
    a, s = well_conditioned(1001, 3, 3), positive(1001, 3, 3)
    in_shaders(doubts, all_six, a, s, matrices(1001, 3, 2), device=device)


def sizes_and_dtypes():
    usual = {(1, "f"), (2, "F"), (4, "d")}
    for size in range(1, 9):
        for dtype in "fdFD":
            yield pytest.param(size, dtype, marks=[pytest.mark.slow] * ((size, dtype) not in usual))


@pytest.mark.parametrize(("size", "dtype"), list(sizes_and_dtypes()))
def test_sizes_and_dtypes(size, dtype, doubts):
    a, s = well_conditioned(7, 11, size, size, dtype=dtype), positive(77, size, size, dtype=dtype)
    in_shaders(doubts, all_six, a, s, matrices(size, dtype=dtype))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", "dF")
def test_more_than_one_binding_holds(device, dtype, doubts):
    a, s = well_conditioned(999, 4, 4, dtype=dtype), positive(999, 4, 4, dtype=dtype)
    in_shaders(doubts, all_six, a, s, matrices(999, 4, 1, dtype=dtype), device=device)


def test_one_kernel_reads_factors_and_stores():
    plan = fusegl.jit(lambda a: linalg.inv(a)).lower(fusegl.Spec((5000, 8, 8), np.float32))
    assert ran_as_shaders(plan)
    assert [kernel.name for kernel in plan.kernels if "inv" in kernel.name] == ["k0_inv"]
    assert len(plan.kernels) == 2 or not fuses_fully(None)  # the other looks through the statuses
    assert [op for _, op in plan.graph.nodes(data="op")].count("inv") == 2


def test_the_expanded_graph_has_a_reference():
    args = well_conditioned(4, 3, 3), positive(4, 3, 3), matrices(3, 2)
    results = Interpreter(fusegl.jit(all_six).lower(*args)._simplified, None).run(args, [])
    assert_alike(results, leaves(all_six(*args)), 1e-6)


def test_right_hand_sides_broadcast(doubts):
    def solutions(a, b, wide):
        return (
            *(linalg.solve(a, b[0, 0, :, 0]), linalg.solve(a[0], b), linalg.solve(a, b)),
            *(linalg.solve(a[0], wide), linalg.solve(a.mT, wide), linalg.solve(a[0], np.float32([1, 2]))),
        )

    in_shaders(doubts, solutions, well_conditioned(5, 2, 2), matrices(3, 1, 2, 3), matrices(2, 301))


def test_only_one_triangle_counts(doubts):
    def both(lower, upper):
        factors = linalg.cholesky(lower), linalg.cholesky(upper, upper=True)
        return *factors, linalg.eigvalsh(lower), linalg.eigvalsh(upper, "u")

    lower = np.where(np.tri(3, dtype=bool), positive(9, 3, 3, dtype="F"), np.nan)
    lower[:, 1, 1] += 5j
    in_shaders(doubts, both, lower, lower.mT.copy())


def test_other_dtypes(doubts):
    def inverses(*arrays):
        return [linalg.inv(a) for a in arrays]

    a = np.array([[[0, 1], [1, 1]], [[1, 0], [1, 1]]])
    in_shaders(doubts, inverses, a, a.astype(bool), a.astype(np.uint8), a.astype(">f8"))


def test_ill_conditioned_float32_is_as_accurate_as_in_numpy():
    a = np.stack([hilbert(5, np.float32)] * 3000)
    for jit in [jit_ordinarily, *[fusegl.jit] * has_doubles()]:
        got = jit(lambda a: (linalg.inv(a), linalg.eigvalsh(a)))(a)
        assert_same(got, (linalg.inv(a), linalg.eigvalsh(a)), rtol=1e-6)


@pytest.mark.parametrize("dtype", "fd")
def test_huge_and_tiny_entries(dtype, doubts):
    def results(a, graded):
        return linalg.slogdet(a), linalg.eigvalsh(a), linalg.det(graded), linalg.eigvalsh(graded)

    huge = np.finfo(dtype).max ** 0.75
    a = np.stack([(SINGULAR + 3 * np.eye(3, dtype=dtype)) * scale for scale in (huge, 1 / huge, -1)])
    graded = np.array([[2, 1, 0], [1, 2, 0], [0, 0, np.sqrt(huge)]], dtype)
    rtol = 1e-5 if dtype == "f" else 1e-12
    assert_same(fusegl.jit(results)(a, graded), results(a, graded), rtol=rtol)
    assert not doubts


@pytest.mark.parametrize("size", [3, 8])
def test_repeated_and_zero_eigenvalues(size, doubts):
    q = linalg.qr(matrices(600, size, size, dtype="d")).Q
    values = np.concatenate([matrices(300, 1, size) > 0, 1 + matrices(300, 1, size, dtype="d") / 1e9])
    in_shaders(doubts, lambda a: linalg.eigvalsh(a), (q * values) @ q.mT)


def test_exact_results_stay_exact():
    def results(a):
        return linalg.inv(a), linalg.det(a), linalg.slogdet(a), linalg.eigvalsh(a), linalg.cholesky(abs(a))

    a = np.float32([np.eye(3), np.diag([4, -0.25, 1])])
    assert_alike(fusegl.jit(results)(a), results(a), 0)


AWKWARD = [
    SINGULAR,
    SINGULAR / 10,
    [[1, 2, 0], [2, 4, 0], [0, 0, 1]],
    [[49, 1, 3], [49, 1, 3], [1, 5, 2]],
    [[1, 0, 2], [3, 0, 4], [5, 0, 6]],
    np.zeros((3, 3)),
    np.ones((3, 3)),
    -np.eye(3),
    np.eye(3) * 1e-42,
    np.eye(3) * 3e38,
    np.full((3, 3), np.nan),
    *(
        np.where(np.arange(9).reshape(3, 3) == at, odd, np.eye(3))
        for at in (0, 2, 7)
        for odd in (np.nan, np.inf)
    ),
]


@pytest.mark.parametrize("name", ["inv", "slogdet", "cholesky", "solve"])
@pytest.mark.usefixtures("doubts")
@pytest.mark.underflows  # one is subnormal
def test_awkward_matrices_end_as_in_numpy(name):
    def function(a):
        return linalg.solve(a, a[..., :1]) if name == "solve" else getattr(linalg, name)(a)

    jitted = fusegl.jit(function)
    for matrix in AWKWARD:
        a = np.float32([np.eye(3), matrix])
        assert_same(outcome(jitted, a), outcome(function, a), rtol=1e-5, atol=1e-6)


@pytest.mark.usefixtures("doubts")
@pytest.mark.underflows
def test_awkward_determinants_and_eigenvalues():
    determinant, eigenvalues = fusegl.jit(lambda a: linalg.det(a)), fusegl.jit(lambda a: linalg.eigvalsh(a))
    for a in np.float32(AWKWARD):
        got, want = outcome(determinant, a), outcome(linalg.det, a)
        assert_same(got, want, rtol=1e-5, atol=1e-6)
        assert got == 0 or want != 0
        assert_same(outcome(eigenvalues, a), outcome(linalg.eigvalsh, a), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("size", [3, pytest.param(6, marks=pytest.mark.slow)])
@pytest.mark.usefixtures("doubts")
def test_singular_integer_matrices_raise_where_numpy_does(size):
    rng, inverse = np.random.default_rng(0), fusegl.jit(lambda a: linalg.inv(a))
    for _ in range(100):
        a = np.float32(rng.integers(-5, 6, (size, size - 1)) @ rng.integers(-5, 6, (size - 1, size)))
        assert_same(outcome(inverse, a), outcome(linalg.inv, a))


@pytest.mark.parametrize("jit", [fusegl.jit, jit_ordinarily])
def test_bad_and_empty_operands(jit):
    names = "inv", "det", "slogdet", "cholesky", "eigvalsh", "eigh", "svd", "pinv", "cond", "qr"
    arrays = [np.ones(shape, "f") for shape in [(), (3,), (0, 0), (0, 3, 3), (4, 0, 0), (0, 2)]]
    for a in [*arrays, np.eye(2, dtype=np.float16)]:
        for name in names:
            function = lambda a, name=name: getattr(linalg, name)(a)
            assert_same(outcome(jit(function), a), outcome(function, a))
    for function in linalg.inv, linalg.det, linalg.eigh, linalg.cholesky, lambda a: linalg.eigvalsh(a, "X"):
        call = lambda a, function=function: function(a)
        assert_same(outcome(jit(call), SINGULAR[:2]), outcome(call, SINGULAR[:2]))
    pairs = [(3, 3), (2,)], [(3, 3), ()], [(2, 3), (2,)], [(4, 3, 3), (5, 3, 1)], [(3, 3), (0, 3, 1)]
    for shapes in *pairs, [(0, 0), (0,)], [(0, 3, 3), (3,)], [(4, 3, 3), (4, 3)]:
        a, b = (np.ones(shape, "f") for shape in shapes)
        assert_same(outcome(jit(lambda a, b: linalg.solve(a, b)), a, b), outcome(linalg.solve, a, b))


@pytest.mark.parametrize("jit", [jit_ordinarily, jit_everything])
@pytest.mark.usefixtures("doubts")
def test_a_failure_can_be_caught(jit):
    def is_positive(a):
        try:
            linalg.cholesky(a)
        except linalg.LinAlgError:
            return False
        return True

    jitted, a = jit(is_positive), positive(30_000, 2, 2)
    assert jitted(a) is True
    a[-1, 1, 1] = -1
    assert jitted(a) is False


def test_a_live_call_queues_them(doubts):
    def function(a):
        shifted = a + np.eye(2, dtype="f") * np.unique(a[0]).size
        return linalg.inv(shifted) * 2, linalg.slogdet(shifted)

    jitted, a = jit_everything(function), positive(500, 2, 2)
    assert_alike(jitted(a), function(a), 1e-5)
    assert any("inv" in kernel.name for plan in jitted.explain(a).plans for kernel in plan.kernels)
    assert not doubts


@pytest.mark.usefixtures("doubts")
def test_arrays_on_the_device():
    a, jitted = well_conditioned(50, 2, 2), fusegl.jit(lambda a: linalg.inv(a))
    inverse = jitted(fusegl.to_device(a))
    assert type(inverse) is fusegl.Array
    assert_alike(np.asarray(inverse), linalg.inv(a), 1e-5)
    with pytest.raises(linalg.LinAlgError, match="Singular matrix"):
        jitted(fusegl.to_device(a * 0))


def kalman(f, h, measurements):
    x, p = np.zeros_like(f[..., :1]), f @ f.mT
    for z in measurements:
        x, p = f @ x, f @ p @ f.mT + np.eye(3, dtype="f") / 100
        gain = linalg.solve(h @ p @ h.T + np.eye(2, dtype="f"), h @ p).mT
        x, p = x + gain @ (z - h @ x), p - gain @ h @ p
    return x, p


@pytest.mark.parametrize("stack", [(), (40,)])
def test_a_kalman_filter_stays_rolled(stack, doubts):
    args = well_conditioned(*stack, 3, 3) / 2, matrices(2, 3), matrices(200, *stack, 2, 1)
    in_shaders(doubts, kalman, *args, tolerance=1e-4)
    kernels = fusegl.jit(kalman).lower(*args).kernels
    assert sum("solve" in kernel._group.ops for kernel in kernels) == 1
    assert stack or not fuses_fully(None) or any(kernel._group.serial for kernel in kernels)


def test_results_that_a_loop_carries_and_stacks(doubts):
    def iterated(a):
        values = []
        for _ in range(100):
            a = linalg.inv(a + (np.eye(3, dtype="f") + 0.1))  # so that no entry fades to a subnormal
            values.append(linalg.eigvalsh(a))
        return a, np.stack(values)

    in_shaders(doubts, iterated, positive(3, 3))


@pytest.mark.usefixtures("doubts")
def test_a_loop_fails_only_on_the_branch_that_it_takes():
    def total(stack, least):
        result = np.zeros_like(stack[0])
        for a in stack:
            if a[0, 0] >= least:
                result += linalg.inv(a)
        return result

    stack, jitted = positive(100, 2, 2), fusegl.jit(total)
    stack[70] = 0
    assert_alike(jitted(stack, 0.01), total(stack, 0.01), 1e-5)
    with pytest.raises(linalg.LinAlgError, match="Singular matrix"):
        jitted(stack, 0.0)


def test_by_default_lapack_takes_a_lone_matrix_and_shaders_a_stack():
    def whitened(x, covariance):
        return np.tanh(np.exp(x) * linalg.inv(covariance)[0, 1]) * linalg.slogdet(covariance).logabsdet

    limits, jitted = fusegl.get_device()._driver.limits, jit_ordinarily(whitened)
    args = matrices(1 << 21), positive(8, 8)
    assert_alike(jitted(*args), whitened(*args), 1e-5)
    calls = [kernel._group.ops for kernel in jitted.lower(*args).kernels if kernel.on_host]
    assert sorted(calls) == [["inv"], ["slogdet"]] or not limits.software
    plan = jit_ordinarily(lambda a: linalg.inv(a)).lower(fusegl.Spec((200_000, 3, 3), np.float32))
    assert ran_as_shaders(plan) == (limits.float64 and not (limits.software and limits.fragment))


@pytest.mark.parametrize("dtype", "fD")
def test_lapack_gives_the_same_in_place_of_shaders(dtype):
    def function(a, s, b):
        return all_six(a, s, b), linalg.cholesky(s, upper=True), linalg.eigvalsh(a, "U")

    args = well_conditioned(2, 3, 3, dtype=dtype), positive(3, 3, dtype=dtype), matrices(3, 20, dtype=dtype)
    jitted = fusegl.jit(function, host_calls=True)
    if has_doubles() or dtype == "f":
        args = [fusegl.to_device(each) for each in args]
    want = function(*map(np.asarray, args))
    for got, each in zip(leaves(jitted(*args)), leaves(want), strict=True):
        assert_alike(got, each, 1e-6)


def leaves(results):
    if isinstance(results, tuple):
        return [leaf for each in results for leaf in leaves(each)]
    return [np.asarray(results)]


HOST_CALLS = {
    "large": lambda a, s: all_six(s, s, a[0, :, 0]),
    "svd": lambda a, s: (
        linalg.svd(a),
        linalg.svd(a.mT, False),
        linalg.svdvals(a),
        linalg.svd(s, hermitian=True),
    ),
    "qr": lambda a, s: (linalg.qr(a), linalg.qr(a, "complete"), linalg.qr(a.mT, "r"), linalg.eigh(s, "U")),
    "rank": lambda a, s: (
        linalg.matrix_rank(a),
        linalg.matrix_rank(s[0], 1.0, True),
        linalg.pinv(a, rtol=0.3),
    ),
    "norms": lambda a, s: (
        *(linalg.cond(a), linalg.cond(s[0], 1), linalg.norm(a[0], 2)),
        *(linalg.norm(a, -2, (2, 0), keepdims=True), linalg.matrix_norm(a, ord="nuc")),
    ),
    "tensors": lambda a, s: (
        *(linalg.tensorinv(s[0].reshape(9, 3, 3), 1), linalg.matrix_power(s, -2)),
        linalg.tensorsolve(s[0].reshape(3, 9, 3), a[0, :, 0], (0,)),
    ),
    "lstsq": lambda a, s: (linalg.lstsq(a[0].T, a[1, :4]), linalg.lstsq(s[0], a[0, :, 0], 0.5)),
    "eig": lambda a, s: (linalg.eig(s + 0j), linalg.eigvals(s[0] + 0j)),
}


@pytest.mark.parametrize("dtype", ["f", *(pytest.param(each, marks=pytest.mark.slow) for each in "dF")])
@pytest.mark.parametrize("name", HOST_CALLS)
def test_the_rest_are_host_calls_in_the_plan(name, dtype):
    args, jitted = (
        (matrices(2, 9, 4, dtype=dtype), positive(2, 9, 9, dtype=dtype)),
        fusegl.jit(HOST_CALLS[name]),
    )
    assert_alike(jitted(*args), HOST_CALLS[name](*args), 1e-6)
    assert any(kernel.on_host for kernel in jitted.lower(*args).kernels)


def test_host_calls_raise_numpys_errors():
    zeros = np.zeros((9, 9), "f")
    cases = (linalg.inv, zeros), (linalg.cholesky, zeros), (linalg.svd, zeros + np.nan)
    for function, a in *cases, (linalg.eigvals, zeros + np.complex64(np.inf)):
        want = outcome(function, a)
        assert want[0] is linalg.LinAlgError
        assert outcome(fusegl.jit(lambda a, function=function: function(a)), a) == want


@pytest.mark.parametrize("function", [lambda a: linalg.eigvals(a[:3]), lambda a: linalg.lstsq(a, a[:, 0])])
def test_types_and_shapes_that_depend_on_the_data_make_a_call_live(function):
    a = matrices(5, 3)
    with pytest.raises(fusegl.TraceError, match="depends on the data"):
        fusegl.jit(function)(a)
    assert_alike(jit_ordinarily(function)(a), function(a), 0)
