"""Compares derivatives with central differences in float64, and `vmap` with a Python loop."""

import copy

import numpy as np

import fusegl
from fusegl.ir.interpreter import Interpreter
from fusegl.ir.verify import verify
from fusegl.live.whole import call as whole
from fusegl.live.whole.results import filled
from fusegl.trace import trees
from fusegl.trace.arguments import Arguments, Parameters
from tests.helpers import has_doubles

STEP = 1e-5


def interpreted(function):
    """It traces the function, and has NumPy run the graph. That tests the rules, and compiles nothing."""

    def call(*args):
        arguments = Arguments(Parameters(function, ()), args, {})
        trace = whole.trace(function, arguments)
        verify(trace.graph)
        numbers = trace.tape.values
        results = Interpreter(trace.graph, None).run(arguments.arrays + trace.captured_inputs, numbers)
        for output in trace.outputs:
            if output.scalar:
                results[output.position] = results[output.position][()]
        return filled(trace.result, results, numbers, arguments.arrays, arguments)

    return call


def as_shaders(function, **options):
    """With no float64 on the device, it is computed in 32 bits. `tolerance_of` allows for that."""
    jitted = fusegl.jit(function, precision=None if has_doubles() else 32, **options)

    def call(*args):
        assert not all(kernel.on_host for kernel in jitted.lower(*args).kernels)
        return jitted(*args)

    return call


def tolerance_of(run):
    return 1e-6 if run is interpreted or has_doubles() else 2e-3


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def complex_normal(*shape, seed=0):
    return normal(*shape, seed=seed) + 1j * normal(*shape, seed=seed + 1000)


def random_like(tree, seed):
    generator = np.random.default_rng(seed)

    def leaf(value):
        real, imag = generator.standard_normal((2, *np.shape(value)))
        if np.asarray(value).dtype.kind not in "fc":
            return np.zeros_like(value)
        noise = real + 1j * imag if np.iscomplexobj(value) else real
        return np.asarray(noise, np.asarray(value).dtype)

    return trees.rebuild(tree, leaf)


def mapped(function, *forest):
    return trees.filled(forest[0], map(function, *map(trees.leaves, forest)))


def plainly(function, *args):
    with np.errstate(all="ignore"):
        return mapped(np.array, function(*copy.deepcopy(args)))


def differences(function, args, directions, step=STEP):
    def at(distance):
        return plainly(function, *mapped(lambda x, v: np.asarray(x + distance * v), args, directions))

    return mapped(lambda a, b: (a - b) / (2 * step) if a.dtype.kind in "fc" else 0 * a, at(step), at(-step))


def assert_close(got, want, tolerance=1e-6):
    """To a share of the largest value."""
    for ours, theirs in zip(trees.leaves(got), trees.leaves(want), strict=True):
        assert np.shape(ours) == np.shape(theirs)
        scale = max(np.max(np.abs(np.nan_to_num(theirs * 1.0)), initial=0), 0.1)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)


def paired(first, second):
    """The sum of the products' real parts, with the sum of their sizes."""
    products = [np.ravel(a * b).real for a, b in zip(trees.leaves(first), trees.leaves(second), strict=True)]
    return np.concatenate(products).sum(), np.abs(np.concatenate(products)).sum()


def check_derivatives(function, *args, run=interpreted, order=2, tolerance=None, plain=None):
    """By all of its arguments, forwards and backwards; and then those of both derivatives."""
    tolerance, plain = tolerance or tolerance_of(run), plain or function
    want = plainly(plain, *args)
    directions, cotangent = random_like(args, 1), random_like(want, 2)

    def forward(*args):
        return fusegl.jvp(function, args, directions)

    def backward(*args):
        return fusegl.vjp(function, *args)[1](cotangent)

    before = copy.deepcopy(args)
    (value, change), pulled = run(lambda *args: (forward(*args), backward(*args)))(*args)
    np.testing.assert_equal(args, before)
    assert_close(value, want, tolerance)
    assert_close(change, differences(plain, args, directions), tolerance)
    assert [np.asarray(each).dtype for each in trees.leaves(pulled)] == [x.dtype for x in trees.leaves(args)]
    assert mapped(np.shape, pulled) == mapped(np.shape, args)
    (ours, _), (theirs, size) = paired(pulled, directions), paired(cotangent, change)
    assert abs(ours - theirs) <= tolerance * max(size, 0.1) / 10
    if order > 1:
        for derivative in (lambda *args: forward(*args)[1]), backward:
            plain = interpreted(derivative)  # a compile for each difference would be slow
            check_derivatives(derivative, *args, run=run, order=order - 1, tolerance=tolerance, plain=plain)


def check_vmap(function, *args, run=interpreted, tolerance=None, rows=None, plain=None):
    """With all arguments mapped, and with each alone. `rows` gives each argument's three versions."""
    if rows is None:
        rows = mapped(
            lambda x, noise: np.stack([x, x + noise / 50, x - noise / 20]), args, random_like(args, 3)
        )
    choices = [[True] * len(args)]
    if len(args) > 1:
        choices += np.eye(len(args), dtype=bool).tolist()

    def batched(args, rows):
        results = []
        for choice in choices:
            given = [
                each if is_mapped else arg for arg, each, is_mapped in zip(args, rows, choice, strict=True)
            ]
            results.append(fusegl.vmap(function, [0 if each else None for each in choice])(*given))
        return results

    for got, choice in zip(run(batched)(args, rows), choices, strict=True):
        calls = []
        for row in range(3):
            own = mapped(lambda x, row=row: x[row], rows)
            given = [
                each if is_mapped else arg for arg, each, is_mapped in zip(args, own, choice, strict=True)
            ]
            calls.append(plainly(plain or function, *given))
        assert_close(got, mapped(lambda *each: np.stack(each), *calls), tolerance or tolerance_of(run))


def check_transforms(function, *args, **options):
    order = options.pop("order", 2)
    check_derivatives(function, *args, order=order, **options)
    check_vmap(function, *args, **options)
