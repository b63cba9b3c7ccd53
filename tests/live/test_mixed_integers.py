"""NumPy takes int64 with uint64 through float64, and so rounds. An ordinary call has to round too."""

import numpy as np
import pytest

from tests.helpers import assert_same
from tests.live.helpers import jit_everything

# A filter that makes errors of warnings would leave the whole call to NumPy.
pytestmark = pytest.mark.filterwarnings("default")


def counted(signed, unsigned):
    counts = unsigned + 1
    np.add.at(counts, signed % 200, signed % 3)
    return counts


@pytest.mark.parametrize("function", [counted, lambda signed, unsigned: np.isin(signed, unsigned)])
def test_numpy_does_the_op(function):
    args = np.arange(50) + 2**60, np.arange(200, dtype=np.uint64) * 2**54
    assert_same(jit_everything(function)(*args), function(*args))
