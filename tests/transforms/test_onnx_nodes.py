"""ONNX's node tests as points to differentiate at, in float64. Many lie on ties, zeros and edges."""

import copy
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import fusegl
from fusegl import TraceError
from fusegl.onnx._model import Model
from fusegl.onnx._tensors import _tensors_in
from tests.transforms.helpers import check_vmap, interpreted, mapped, paired, random_like
from tools import onnx_report as report

STEP = 1e-6
LARGEST = 20_000  # elements in an input
NARROW = TensorProto.FLOAT, TensorProto.FLOAT16
# These floats decide a shape.
FIXED = {"Range": (0, 1, 2), "Resize": (1, 2), "Upsample": (1,), "OneHot": (1,), "Dropout": (1,)}
FIXED["MelWeightMatrix"] = 3, 4  # and these the bins of its corners
# The first three jump at the case's inputs, with equal differences on both sides. The last draws.
LEFT_OUT = r"test_(sign|l2normalization_axis_0|mvn_zero_variance|training_dropout(_default)?(_mask)?)"
LIVE = {"Bernoulli", "Compress", "NonMaxSuppression", "NonZero", "RandomUniformLike", "Unique"}  # so no vmap


def widened(array):
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def in_float64(model):
    model = copy.deepcopy(model)
    for tensor in _tensors_in(model):
        if tensor.data_type in NARROW:
            tensor.CopyFrom(onnx.numpy_helper.from_array(widened(report._array(tensor)), tensor.name))
    for node in report._nodes(model.graph):
        for attribute in node.attribute:
            if attribute.name in ("to", "output_dtype") and attribute.i in NARROW:
                attribute.i = TensorProto.DOUBLE
            if attribute.name in ("value_float", "value_floats"):
                value = np.float64(onnx.helper.get_attribute_value(attribute))
                attribute.CopyFrom(onnx.helper.make_attribute("value", onnx.numpy_helper.from_array(value)))
    for value in model.graph.input:
        if value.type.tensor_type.elem_type in NARROW:
            value.type.tensor_type.elem_type = TensorProto.DOUBLE
    return model


def as_function(case):
    """From the float inputs to the float outputs, with the case's own values for those inputs."""
    proto, variables = in_float64(case.model), {}
    nodes = list(report._nodes(proto.graph))
    fixed = {name for node in nodes for i, name in enumerate(node.input) if i in FIXED.get(node.op_type, ())}
    for declared, value in zip(proto.graph.input, case.data_sets[0][0], strict=True):
        value = widened(report._array(value))
        if value.dtype.kind == "f" and declared.name not in fixed:
            variables[declared.name] = value
        else:
            proto.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
    model = Model(proto, case.name, None)

    def function(inputs):
        return [each for each in model(**inputs).values() if each.dtype == np.float64]

    return function, variables


def is_differentiable(case):
    graph = case.model.graph
    has_only_arrays = all(each.type.HasField("tensor_type") for each in (*graph.input, *graph.output))
    if re.fullmatch(LEFT_OUT, case.name) or report.operators(case) & LIVE or not has_only_arrays:
        return False
    try:
        Model(case.model, case.name, None)
    except TraceError:
        return False
    inputs, outputs = ([report._array(each) for each in side] for side in case.data_sets[0])
    has_floats = all(any(each.dtype.kind == "f" for each in side) for side in (inputs, outputs))
    return has_floats and max(each.size for each in inputs) <= LARGEST


def compared_with_differences(function, inputs):
    """How many elements were compared: those with the same slope on both sides."""
    directions = random_like(inputs, 1)

    def all_at_once(inputs, directions):
        value, change = fusegl.jvp(function, [inputs], [directions])
        moved = [{name: x + step * directions[name] for name, x in inputs.items()} for step in (-STEP, STEP)]
        return value, change, function(moved[0]), function(moved[1])

    values, changes, befores, afters = interpreted(all_at_once)(inputs, directions)
    count, cotangents = 0, random_like(values, 2)
    for value, change, before, after, cotangent in zip(
        values, changes, befores, afters, cotangents, strict=True
    ):
        left, right = (value - before) / STEP, (after - value) / STEP
        is_smooth = (abs(left - right) < 1e-4 * (1 + abs(left))) & (abs(value) < 1e4)
        np.testing.assert_allclose(change[is_smooth], ((left + right) / 2)[is_smooth], 1e-4, 1e-4)
        cotangent[~is_smooth] = 0
        count += is_smooth.sum()

    (pulled,) = interpreted(lambda x, c: fusegl.vjp(function, x)[1](c))(inputs, cotangents)
    used = [np.where(cotangent, change, 0) for cotangent, change in zip(cotangents, changes, strict=True)]
    if count:
        (ours, _), (theirs, size) = paired(pulled, directions), paired(cotangents, used)
        assert abs(ours - theirs) <= 1e-8 * max(size, 1)
    return count


def check(case):
    function, inputs = as_function(case)
    if not inputs:
        return 0
    nearby = mapped(lambda x, noise: np.asarray(x + noise / 100), inputs, random_like(inputs, 3))
    with np.errstate(all="ignore"):
        check_vmap(function, inputs, plain=interpreted(function))
        return compared_with_differences(function, inputs) + compared_with_differences(function, nearby)


def assert_all_agree(cases):
    failures, counts = [], []
    for case in filter(is_differentiable, cases):
        try:
            counts.append(check(case))
        except (AssertionError, TraceError) as error:
            failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)
    assert np.count_nonzero(counts) > max(len(cases) / 3, 0.9 * len(counts))  # the rest are mostly empty


def written_once(cases):
    """Without those that spell an operator out in others."""
    return [case for case in cases if "_expanded" not in case.name]


def test_a_sample_of_the_node_tests():
    assert_all_agree(written_once(report.cases())[::70])


@pytest.mark.slow
def test_all_the_node_tests():
    assert_all_agree(written_once(report.cases()))
