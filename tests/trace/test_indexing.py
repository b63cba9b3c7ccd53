"""Index arrays and masks."""

import numpy as np
import pytest

import fusegl
from tests.helpers import assert_same, check, normal

X = normal(3, 4, 5)
PICKS = np.array([2, -1, 0, 2])


def program(source):
    """A function of `x` and `i` from lines separated by semicolons, of which the last is returned."""
    *steps, result = source.split("; ")
    scope = {"np": np}
    exec("def function(x, i):\n" + "".join(f"    {line}\n" for line in [*steps, f"return {result}"]), scope)
    return scope["function"]


@pytest.mark.parametrize(
    "source",
    [
        "x[1], x[-1, 2, 3], x[..., None, ::-2], x[1, 2, 3, ...], x[5:], x[()]",
        "x[i[0]], x[:, i[1], 1:], x[i[0], i[1], i[2]]",
        "row = x[i[1]]; row[1:] += 1; x[0, i[0]] = 5; row",
        "x[i], x[:, i], x[i, :, i], x[:, i[:, None], i], x[0, :, i], x[:, i, ..., i], x[None, i, None]",
        "x[[0, 2]], x[[]], x[:, [i[0], 1]], x[np.ix_(i, [0, 1])], x[True], x[i.astype(np.int8)]",
        "x[[True, False, True]], x[:, np.eye(4, 5, dtype=bool)]",
        "x[i] = x[0, :, :1, None]; None",
        "x[:, i, 1] += 1; x.T[[0, 3], 1] = [[1], [2]]; None",
        "x[:, np.eye(4, 5, dtype=bool)] = i; x[[True, False, True]] = 0; None",
        "x.take(i), np.take(x, i * 9, 1, mode='wrap'), x.take(i * 9, -1, mode='clip'), x.take(3)",
        "x.take(1, 0), np.roll(x, i[1] * 7, 2), np.roll(x, i[0])",
        "np.take_along_axis(x, i[None, :, None], 2), np.compress([0, 1, 1], x, 1)",
        "np.put_along_axis(x[0], i[:, None], 7, 1); np.put(x[1], i, [1, 2, 3]); None",
        "np.place(x, x > 1, [8, 9, 7]); np.place(x, x > 99, []); None",
        "np.putmask(x, x > 1, [8, 9]); i[0] = x[0, 0, 0] * 9; None",
        "np.choose(i % 3, [x[0, :, 0], 1.5, x[:, :, 1]]), i.choose([1, 2], mode='clip')",
    ],
)
def test_indexing(source):
    check(program(source), X, PICKS)


@pytest.mark.parametrize(
    "source",
    [
        "x[x > 0] = 0; x[x < -1] += 1; None",
        "x[x > 0] = np.sqrt(x[x > 0]) * x[x > 0] ** 2; None",
        "m = x[..., 0] > 0; x[m] = x[::-1][m] * x[0, 0] + x[m][:, :1]; None",
        "x[:, i > 0] = 1; x[0, :, x[0, 0] > 0] *= i; x[x[:, 0, 0] > 0, 1] = x[0, 0]; None",
        "m = x[..., 0] > 0; x[m] /= np.linalg.norm(x[m], axis=1, keepdims=True); None",
        "s = x[x > 0]; s.sum(), s.mean(), s.std(), s.min(), (-s).max(), (s > 9).any(), np.count_nonzero(s)",
        "x[x[..., 0] > 0].mean(0), x[x[..., 0] > 0].sum(1).max()",
        "i[i >= 0] = 2 ** i[i >= 0]; None",
        "j = i * 9; i[j == 0] = x[0, 0][j[j == 0]] * 10; None",
        "x[np.where(x > 0)] *= 2; x[0, 0, i[i > 0]] = x[1, :, 0][i > 0]; np.nonzero(x > 0)[1].sum()",
        "z = x[0, 0, 0, ...]; z[z > 0] = 3; None",
    ],
)
def test_masks(source):
    check(program(source), X, PICKS, rtol=1e-5)


@pytest.mark.parametrize(
    "source",
    [
        "x[x > 0]",
        "len(x[x > 0])",
        "x[x > 0].shape",
        "x[x > 0][0]",
        "x[x > 0] + x[x < 0]",
        "i[i > 0] + i",
        "i[i > 0] = i; None",
        "x[x > 0] = x[x > 1]; None",
        "s = x[x > 0]; x += 1; x[x > 0] = s; None",
        "np.sort(x[x > 0])",
        "np.nonzero(x)",
        "np.where(x > 0)",
        "np.argwhere(x)",
        "np.unique(x)",
        "np.repeat(i, i)",
    ],
)
def test_shapes_that_depend_on_the_data_are_refused(source):
    with pytest.raises(fusegl.TraceError, match="shape depends on the data"):
        fusegl.jit(program(source))(X.copy(), PICKS.copy())


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("x[3]", IndexError),
        ("x[[0, -4]]", IndexError),
        ("x[0, 0, 0, 0]", IndexError),
        ("x[1.0]", IndexError),
        ("x[x]", IndexError),
        ("x[i > 0]", IndexError),
        ("x[i, i[1:]]", IndexError),
        ("x[i + 1]", IndexError),
        ("x[i[0] + 1]", IndexError),
        ("x[i + 2**32]", IndexError),
        ("x += 1; x[i - 3] = 0; None", IndexError),
        ("x.take(i + 58)", IndexError),
        ("i[0] = x[0, 0, 0] * np.nan; None", ValueError),
        ("i.astype(np.int8)[0] = i[0] * 64; None", OverflowError),
        ("np.choose(i, [1, 2, 3])", ValueError),
        ("x[x > 9].max()", ValueError),
    ],
)
def test_an_error_leaves_the_arguments_alone(source, error):
    x = X.copy()
    with pytest.raises(error):
        fusegl.jit(program(source))(x, PICKS.copy())
    assert_same(x, X)


def test_flat_positions_and_coordinates():
    def f(x, i):
        best = np.unravel_index(x.argmax(), x.shape)
        coords = np.unravel_index(i, x.shape, order="F")
        wrapped = np.ravel_multi_index((i, -i), x.shape, mode=("clip", "wrap"))
        return best, x[best], coords, np.ravel_multi_index(coords, x.shape), wrapped

    x = np.random.default_rng(0).random((5, 7))
    check(f, x, np.array([0, 8, 34], np.uint8).astype(np.int16))
    with pytest.raises(ValueError, match="out of bounds"):
        fusegl.jit(f)(x, np.array([35]))


def test_sinc_and_apply_along_axis():
    def f(x):
        spread = np.apply_along_axis(lambda row, k: np.sort(row)[:k], 1, x, 2)
        return np.sinc(x), np.sinc(x[0, 0, 0]), spread, np.apply_along_axis(np.ptp, 0, x)

    check(f, np.arange(24, dtype=np.float32).reshape(2, 3, 4) % 5 / 3, rtol=1e-5, atol=1e-6)


def test_more_work_on_a_selection():
    def f(x, cells):
        mask = x > 0.3
        y = x[mask]
        y[y > 0.8] = 0
        y[y < 0.5] *= 3
        x[mask] = np.interp(y, [0, 1, 2], [5, 7, 6]) + np.searchsorted([0.6, 1.2], y)
        bounced = cells[mask, :]
        cells[mask, :] = bounced[:, [2, 0, 1]]
        bounced[:, [0, 1]] = 9
        return bounced.sum(), y[y > 1].sum()

    rng = np.random.default_rng(0)
    check(f, rng.random((5, 7)), rng.random((5, 7, 3)), rtol=1e-12)
