"""Shapes, views, and writes through them."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fusegl
from tests.helpers import assert_same, check, normal

X = normal(3, 4, 5)
M = normal(5, 7)


def program(source):
    """A function of `x` from lines separated by semicolons, of which the last is returned."""
    *steps, result = source.split("; ")
    scope = {"np": np, "windows": sliding_window_view}
    exec("def function(x):\n" + "".join(f"    {line}\n" for line in [*steps, f"return {result}"]), scope)
    return scope["function"]


@pytest.mark.parametrize(
    "source",
    [
        "x.reshape(-1, 6), x.reshape((10, 6), order='F'), x[:, 1:].ravel(), x.T.ravel('K'), x.T.flatten('A')",
        "x.T, x.mT, x.transpose(1, 0, 2), x.swapaxes(0, -1), np.moveaxis(x, (0, 1), (2, 0))",
        "np.rollaxis(x, 2), np.rollaxis(x, 0, 2)",
        "x[:1].squeeze(), np.expand_dims(x, (0, -1)), np.atleast_3d(x[0, 0], x[0, 0, 0]), x[0, 0, 0].T",
        "np.broadcast_to(x[:, :1], (2, 3, 4, 5)), np.broadcast_arrays(x[0, 0], x[0, :, :1], 2)",
        "np.flip(x), np.fliplr(x), np.flipud(x), np.rot90(x), np.rot90(x, -1, (2, 0))",
        "np.split(x, 2, 1), np.array_split(x, 3, axis=-1), np.hsplit(x, [3, 1]), np.unstack(x, axis=1)",
        "x.diagonal(1), np.diagonal(x, -2, 2, 1), np.diag(x[0], 9)",
        "np.diag(x[0, 0], -2), np.diagflat(x[0, :2], 1)",
        "np.tril(x), np.triu(x, -1), np.tril(x[0, 0], 1)",
        "windows(x, (2, 3), (1, 2)), windows(x[0], (2, 2))[::2, ::-1], windows(x.ravel(), 7)",
        "np.roll(x, 7), np.roll(x, (1, -2, 4), (0, 2, 0))",
        "np.tile(x[0], (2, 1, 3)), np.tile(x, 0), x.repeat(2, 1), np.repeat(x, [1, 0, 2], 0)",
        "np.resize(x, (7, 11))",
        "np.concatenate([x, x[:, :1] > 0, np.ones((3, 2, 5))], 1), np.concatenate([x[0], 2.5], None)",
        "np.stack([x, -x], -1), np.hstack([x[0, 0], 1]), np.vstack(x), np.dstack([x[0], x[1]])",
        "np.column_stack([x[0, 0], x[1].T]), np.append(x, [3])",
        "np.block([[x[0], x[1]], [x[0, 0], x[1, 1]]])",
        "np.insert(x, 1, 9, 1), np.insert(x[0], [3, 0], x[1, :2], 0), np.insert(x[0], 2, x[1, 0, :4], 1)",
        "np.delete(x, [0, -1], 2), np.delete(x, np.s_[::2])",
        "np.meshgrid(x[0, 0], x[0, :, 0]), np.meshgrid(x[0, 0], [1, 2], indexing='ij', sparse=True)",
        "np.pad(x, 1), np.pad(x[0], ((1, 0), (2, 3)), constant_values=((1, 2), (3, x[0, 0, 0])))",
        "x[0, 0, :2] * [x[1, 1, 1], 2], np.add([[x[0, 0], x[1, 0]]], x[2, 2])",
        "x[:0].reshape(5, 0), x[:, 9:].T, np.pad(x[:0], 1), np.concatenate([x[:0], x])",
    ],
)
def test_shapes(source):
    check(program(source), X)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_pad(mode):
    check(lambda x: (np.pad(x, 2, mode), np.pad(x[:1, :3], ((2, 1), (11, 7)), mode)), M)


@pytest.mark.parametrize(
    "source",
    [
        "v = x[1:, ::2]; x[2] = 7; v",
        "x[1:, ::-2].T[1] += 3; None",
        "x[1:] += x[:-1]; x[:, ::-1] = x; None",
        "a, b = x[:2]; a *= b; s = x[0, 0]; x[0, 0] = 5; s += 1; s",
        "x.reshape(-1)[3:30:4] = 1; x.reshape(7, 5)[::3, 1:4] *= 2; None",
        "x[1:3].reshape(2, 7, 1).ravel()[5:9] = 0; None",
        "x[:, 1:].ravel()[:] = 0; x.T.reshape(-1)[:] = 0; x.flatten()[:] = 0; None",
        "x.T.reshape(-1, order='F')[4] = 0; x[:, :6].reshape(5, 2, 3)[:, 1] = 4; None",
        "x[:, 0].ravel()[0] = 1; x[:, 1].reshape(-1)[0] = 2; None",
        "np.exp2(x[0] * 0, out=np.flip(x)[0]); np.split(x, [2], 1)[1].fill(2); None",
        "np.fill_diagonal(x, 0); np.fill_diagonal(x[1:], [1, 2]); np.fill_diagonal(x.T, 3, wrap=True); None",
        "x.flat[::8] += 1; x.T.flat[[1, 2, 9]] = [5, 6]; x.flat[3]",
        "d = x.diagonal(); w = windows(x, 2, 0); x += 1; d, w",
        "y = x.T.copy(); y.reshape(-1)[3] = 0; y",
        "y = np.roll(x, 0); y[0] = 0; z = np.tile(x, 1); z[1] = 0; y, z",
        "z = x[0, 0, ...]; z += 1; z[None][0] *= 2; z[()], z",
        "y = x.T * 2; r = y.ravel(); r[0] = 1; r",
    ],
)
def test_writes(source):
    check(program(source), M)


@pytest.mark.parametrize(
    "source",
    [
        "x.reshape(4, -1)",
        "x.T.reshape(-1, copy=False)",
        "np.asarray(x, order='F', copy=False)",
        "x.transpose(0, 0)",
        "x.squeeze(0)",
        "np.split(x, 2)",
        "np.concatenate([x, x.T])",
        "np.stack([x, x[1:]])",
        "np.pad(x, -1)",
        "x * [x[0, 0], x[0]]",
        "x[0] = x; x",
        "x.diagonal()[0] = 1; x",
        "np.broadcast_to(x, x.shape).T[0] += 1; x",
        "windows(x, 2, 1)[0] = 1; x",
        "x.astype(np.uint8)[0] = 300; x",
        "x[0, 0][...] = 1; x",
        "list(x[0, 0])",
    ],
)
def test_numpys_errors(source):
    with pytest.raises(Exception) as theirs:
        program(source)(M.copy())
    with pytest.raises(theirs.type):
        fusegl.jit(program(source))(M.copy())


@pytest.mark.parametrize(
    "source",
    [
        "y = x.T * 2; y.ravel()[0] = 1; y",
        "y = x[:, [1, 2]]; r = y.reshape(-1); y[0] = 1; r",
        "y = x.T.copy('K'); y.reshape(-1)[0] = 1; y",
    ],
)
def test_a_write_that_depends_on_an_unknown_layout_is_refused(source):
    with pytest.raises(fusegl.TraceError, match="memory layout"):
        fusegl.jit(program(source))(M)


@pytest.mark.parametrize("order", "CFAK")
@pytest.mark.parametrize("view", ["x", "x.T", "x[:, ::2]"])
@pytest.mark.parametrize("call", ["{}.astype(x.dtype, order, copy=False)", "np.asarray({}, order=order)"])
def test_an_order_decides_whether_there_is_a_copy(call, view, order):
    check(program(f"order = '{order}'; y = {call.format(view)}; y[0] = 7; y + 1"), M)


@pytest.mark.parametrize(
    "source",
    [
        # "F" is also complex64, and an order of indices.
        "x.astype('F'), np.full_like(x, x, 'F'), np.sum(np.sign(x), 0, 'F')",
        "i = (x > 0) * 3; np.unravel_index(i, (2, 3), 'F')[1]",
        "i = (x > 0) * 3; np.ravel_multi_index((i, i), (4, 4), order='F')",
        "x.copy('F'), np.copy(x, 'f'), x.astype(int, 'F'), np.full_like(x, x, None, 'F')",
        "np.abs(x, order='F'), np.abs(x, order='f'), np.asfortranarray(x)",
        "np.copy(x.T, 'C'), x.T.astype(int, 'C'), np.full_like(x.T, x.T, order='C')",
        "y = np.sign(x); np.cross(y, y[::-1], axis=0), np.linalg.cross(y, y[::-1], axis=0)",
        "y = np.broadcast_to(x[0], x.shape); y + 1, y**2, y.copy(), np.where(y > 0, y, 0), np.mgrid[:2, :3]",
    ],
)
def test_new_arrays_lie_in_memory_as_numpys_do(source):
    *steps, arrays = source.split("; ")
    check(program("; ".join([*steps, f"[each.ravel('K') for each in [{arrays}]]"])), X)


@pytest.mark.parametrize(
    "source",
    [
        "np.copy(y)",
        "np.array(y)",
        "y.astype(int)",
        "np.zeros_like(y)",
        "np.sort(y)",
        "np.concatenate([y, y])",
        "np.nanquantile(x, [0.2, 0.6], 1)",
    ],
)
def test_a_result_that_is_not_in_c_order_is_not_taken_to_be(source):
    function = program(f"y = np.broadcast_to(x[0], x.shape); z = {source}; z.ravel()[0] = 99; z")
    assert function(X).max() < 99
    with pytest.raises(fusegl.TraceError, match="memory layout"):
        fusegl.jit(function)(X)


@pytest.mark.parametrize(
    "source",
    [
        "y = np.zeros_like(x[0]); np.copyto(y, x[:1]); y, np.full_like(y, x[None, :1])",
        "shift = np.argmax(x); np.roll(x, shift, (0, 1)), np.roll(x, shift, (1, 1)), np.roll(x, shift, ())",
        "i = (x > 0) * 3; np.ravel_multi_index((i[:, :1], i[0]), (4, 4))",
        "i = (x > 0) * 5; [np.ravel_multi_index((i, i), (4, 4), mode) for mode in (0, 1, (1, 'clip'))]",
    ],
)
def test_rarer_forms_of_arguments(source):
    check(program(source), M)


def test_a_long_chain_of_views():
    def function(x):
        view = x
        for _ in range(1501):
            view = view[::-1].T
        view[0] = 1

    check(function, M)


def test_augmented_assignment_is_one_update():
    graph = fusegl.jit(program("x[1:, 2:] += 1; None")).lower(M).graph
    assert [op for _, op in graph.nodes(data="op")].count("update") == 1


def test_values_that_depend_on_no_argument_are_known_to_python():
    def function(x):
        ones = np.ones_like(x[0], int)
        count = (ones + 1)[0]
        return x[:count] if count > 1 else x, f"{count:03}", ones.tolist(), np.unique(ones), {count: 1}[2]

    assert_same(fusegl.jit(function)(M), function(M))
