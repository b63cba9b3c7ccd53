"""Keras's exports, which tools/export_keras.py made, against onnxruntime."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import fusegl.onnx
from tests.compiling import FRAGMENT
from tests.helpers import device_with, few_of

FOLDER = Path(__file__).parent / "models"
NAMES = "dense", "conv1d", "conv2d", "conv3d", "recurrent", "bidirectional", "masked"


def inputs_for(session, batch, length=9):
    rng, inputs = np.random.default_rng(batch), {}
    for each in session.get_inputs():
        shape = [batch, *(n if isinstance(n, int) else length for n in each.shape[1:])]
        if each.name == "tokens":  # many of them 0, which is masked
            inputs[each.name] = rng.integers(-5, 20, shape, np.int32).clip(0)
        else:
            inputs[each.name] = rng.standard_normal(shape, np.float32)
    return inputs


def loaded(name, device=None):
    path = FOLDER / f"keras_{name}.onnx"
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return fusegl.onnx.load(path, device=device), session


def assert_agree(model, session, inputs):
    results = model(**inputs)
    assert list(results) == [each.name for each in session.get_outputs()]
    for got, want in zip(results.values(), session.run(None, inputs), strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * abs(want).max(), strict=True)


@pytest.mark.parametrize("name", few_of(NAMES, "dense", "conv2d", "recurrent", "masked"))
def test_export_matches_onnxruntime(name):
    model, session = loaded(name)
    for batch, length in (1, 4), (3, 9):
        assert_agree(model, session, inputs_for(session, batch, length))


def test_export_runs_on_fragment_shaders():
    model, session = loaded("masked", device_with(FRAGMENT))
    assert_agree(model, session, inputs_for(session, 2))
