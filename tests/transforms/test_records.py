"""Every op's derivative, from its record."""

import numpy as np
import pytest
from scipy import special

import fusegl
from fusegl.ir.complex_ops import COMPLEX_OPS
from fusegl.ir.dtypes import FLOAT64
from fusegl.ir.ops import OPS
from fusegl.ir.primitives import ComplexElementwise, Elementwise
from fusegl.trace.operands import as_node
from fusegl.trace.recording import builder
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import Transformed
from tests.transforms.helpers import as_shaders, check_derivatives, complex_normal, interpreted

DOMAINS = {
    (0.1, 6): "sqrt log log2 log10 log1p power power_fraction xlogy",
    (-0.9, 0.9): "arcsin arccos arctanh erfinv",
    (0.05, 0.95): "logit ndtri",
    (1.1, 6): "arccosh",
    (-1.3, 1.3): "tan",
}
LOW_AND_HIGH = {name: domain for domain, names in DOMAINS.items() for name in names.split()}
OTHER_KINDS = {"where": {0: bool}, "ldexp": {1: np.int32}}


def arity(op):
    return max(
        i + 1 for i, name in enumerate("abc") if any(f"{{{name}}}" in text for text in op.glsl.values())
    )


def gives_floats(op):
    if not op.expression(FLOAT64) and op.name != "where":
        return False
    with np.errstate(all="ignore"):
        args = [np.ones(1, OTHER_KINDS.get(op.name, {}).get(i, float)) for i in range(arity(op))]
        return op.reference(*args).dtype == FLOAT64


FLOAT_OPS = [op for op in OPS.values() if gives_floats(op)]


class Applied(Transformed):
    """An op, whether or not a public function leads to it. Its arguments that aren't inexact are fixed."""

    def __init__(self, op, samples):
        super().__init__(lambda *args: None, op.name)
        self._op, self._samples = op, samples
        self._dtype = op.reference(*samples).dtype
        self.args = [each for each in samples if each.dtype.kind in "fc"]

    def _all(self, args):
        unused = iter(args)
        return [next(unused) if each.dtype.kind in "fc" else each for each in self._samples]

    def __call__(self, *args):
        return self._op.reference(*self._all(args))

    def traced(self, function, args, kwargs):
        nodes = tuple(map(as_node, self._all(args)))
        kind = Elementwise if self._op.glsl else ComplexElementwise
        return Tracer(builder().add(kind(self._op), nodes, nodes[0].shape, self._dtype))


def samples(op, count=40):
    """They keep away from whole numbers, where some ops jump and some have poles."""
    generator, args = np.random.default_rng(0), []
    for position in range(arity(op)):
        values = generator.uniform(*LOW_AND_HIGH.get(op.name, (-4, 4)), 8 * count)
        kind = OTHER_KINDS.get(op.name, {}).get(position, float)
        args.append(values[abs(values - np.rint(values)) > 0.15][:count].astype(kind))
    return args


def name(op):
    return op.name


@pytest.mark.parametrize("op", FLOAT_OPS, ids=name)
def test_an_op_has_its_derivatives(op):
    function = Applied(op, samples(op))
    check_derivatives(function, *function.args)


@pytest.mark.underflows
@pytest.mark.parametrize(
    "ops", [pytest.param(FLOAT_OPS[i::6], marks=[pytest.mark.slow] * (i > 0)) for i in range(6)]
)
def test_shaders_compute_them(ops):
    functions = [Applied(op, samples(op)) for op in ops if op.name != "power_fraction"]  # it takes a constant

    def all_ops(args):
        return [function(*each) for function, each in zip(functions, args, strict=True)]

    check_derivatives(all_ops, [each.args for each in functions], run=as_shaders, order=1)


def complex_samples(op):
    if op.name == "complex":
        return samples(OPS["add"])
    count = {"where": 3, "chain": 2}.get(op.name, getattr(op.reference, "nin", 1))
    args = [complex_normal(40, seed=seed) for seed in range(count)]
    return [args[0].real > 0, *args[1:]] if op.name == "where" else args


@pytest.mark.parametrize(
    "op", [op for op in COMPLEX_OPS.values() if op.reference(*complex_samples(op)).dtype != bool], ids=name
)
def test_a_complex_op_has_its_derivatives(op):
    function = Applied(op, complex_samples(op))
    check_derivatives(function, *function.args)


@pytest.mark.parametrize(
    ("function", "derivative", "x"),
    [
        (special.digamma, lambda x: special.polygamma(1, x), [-100.3, -0.5, 1e-3, 0.5, 9, 1e3, 1e10]),
        (special.i0e, lambda x: special.i1e(x) - np.sign(x) * special.i0e(x), [-900, -20.1, 0.1, 19.9, 100]),
        (special.i1, lambda x: special.ivp(1, x), [-3, 0, 1e-9, 9e-4, 2e-3, 50]),
        (special.j1, lambda x: special.jvp(1, x), [-3, 0, 1e-9, 9e-4, 2e-3, 50]),
        (
            special.log_ndtr,
            lambda x: np.sqrt(2 / np.pi) / special.erfcx(-x / 2**0.5),
            [-1e8, -10.1, -9.9, 0, 9],
        ),
    ],
)
def test_the_long_formulas_hold_far_out(function, derivative, x):
    x = np.array(x, float)
    got = interpreted(fusegl.grad(lambda x: function(x).sum()))(x)
    np.testing.assert_allclose(got, derivative(x), rtol=1e-11)


@pytest.mark.parametrize(
    ("function", "x", "want"),
    [
        (np.abs, [0, -0.0, -2], [1, 1, -1]),
        (lambda x: np.maximum(x, 0), [0, 1, -1], [0.5, 1, 0]),
        (lambda x: np.minimum(0, x), [0, 1, -1], [0.5, 0, 1]),
        (lambda x: np.fmax(x, [0, np.nan]), [0, 1], [0, 1]),
        (lambda x: np.clip(x, 0, 1), [-1, 0, 0.5, 1, 2], [0, 0.5, 1, 0.5, 0]),
        (np.max, [3, 1, 3, 3], [1 / 3, 0, 1 / 3, 1 / 3]),
        (
            lambda x: x.reshape(2, 2, 2).min((0, 2))[0],
            [0, 0, 9, 9, 0, 1, 9, 9],
            np.r_[1, 1, 0, 0, 1, 0, 0, 0] / 3,
        ),
        (lambda x: abs(x * 1j), [0, 2], [0, 1]),
        (lambda x: x ** np.array([0, 1, 2, 2.5]), [0, 0, 0, 0], [0, 1, 0, 0]),
        (lambda x: 0.0**x, [2, 0.5], [0, 0]),
        (np.sqrt, [0, 4], [np.inf, 0.25]),
        (np.linalg.norm, [0, 0], [0, 0]),
        (lambda x: 1 / (1 + np.exp(-x)), [-200, 200], [0, 0]),
    ],
)
@pytest.mark.underflows
def test_ties_and_edges(function, x, want):
    gradient = fusegl.grad(lambda x: function(x).sum())
    np.testing.assert_allclose(as_shaders(gradient)(np.float32(x)), want, rtol=1e-6)
