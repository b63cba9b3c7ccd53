"""NumPy may round a float16 sum at each step, and so stall at 2048. An ordinary call has to stall too."""

import numpy as np
import pytest

import fusegl
from tests.helpers import assert_same
from tests.live.helpers import jit_everything, jit_ordinarily

# A filter that makes errors of warnings would leave the whole call to NumPy.
pytestmark = pytest.mark.filterwarnings("default")


def scattered(x):
    bins = x[0] * 0
    np.add.at(bins, (x > 0).astype(np.int32), x)
    return bins


FOLDS = {
    "cumsum": np.cumsum,
    "cumprod": lambda x: np.cumprod(x * 0.999, axis=0),
    "columns": lambda x: x.sum(axis=0),
    "transposed": lambda x: x.T.sum(axis=-1),
    "differences": np.subtract.reduce,
    "hypot": np.hypot.reduce,
    "einsum": lambda x: np.einsum("ij,ij->j", x, x),
    "add.at": scattered,
    "histogram": lambda x: np.histogram(x, [0, 2, 5], weights=x)[0],
}
ONES = np.ones((70_000, 4), np.float16)


@pytest.mark.parametrize("jit", [jit_ordinarily, jit_everything], ids=["ordinarily", "in shaders"])
@pytest.mark.parametrize("name", FOLDS)
def test_numpy_does_the_fold(name, jit):
    def f(x):
        return FOLDS[name](x * x)

    assert_same(jit(f)(ONES), f(ONES))


def test_shaders_do_what_is_around_it(plans_run):
    assert jit_everything(lambda x: np.cumsum(x * x))(ONES)[-1] == 2048
    assert plans_run


def test_extremes_and_means_stay_whole():
    def f(x):
        return x.max(axis=0) + x.mean(axis=0)

    assert not jit_everything(f).explain(ONES).breaks


def test_a_required_plan_sums_in_float32():
    assert fusegl.jit(lambda x: x[:4096].sum(axis=0), fullgraph=True)(ONES)[0] == 4096
