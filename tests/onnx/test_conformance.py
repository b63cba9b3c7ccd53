"""ONNX's own node tests. Each passes, or is refused by name: none gives a wrong result."""

import numpy as np
import onnx
import pytest

from tools import onnx_report as report

RECURRENT = {"LSTM", "GRU", "RNN"}
SAMPLED = 90


def is_recurrent(case):
    return report.is_plain(case) and bool(report.operators(case) & RECURRENT)


def assert_conforms(outcomes):
    assert not (failures := report.failures(outcomes)), "\n".join(failures)
    recurrent = [each for each in outcomes if is_recurrent(each.case)]
    assert {op for each in recurrent for op in report.operators(each.case)} >= RECURRENT
    assert [each.case.name for each in recurrent if each.verdict != "passed"] == []


def test_a_sample_of_the_node_tests():
    """One test, as each process would load the cases again."""
    cases = report.cases()
    stride = len(cases) // SAMPLED
    outcomes = [report.run(case) for i, case in enumerate(cases) if i % stride == 0 or is_recurrent(case)]
    assert_conforms(outcomes)
    assert sum(each.verdict == "passed" for each in outcomes) >= 0.7 * len(outcomes)


@pytest.mark.slow
def test_all_the_node_tests():
    outcomes = [report.run(case) for case in report.cases()]
    assert_conforms(outcomes)
    assert sum(each.verdict == "passed" for each in outcomes) >= 1950
    assert report.table(outcomes) in report.PAGE.read_text(), "run `python -m tools.onnx_report`"


X = np.float32([[1, 2]])


@pytest.mark.parametrize(
    ("op", "want", "verdict"),
    [
        ("Transpose", X.T, "passed"),
        ("Transpose", X.T * 1.01, "failed"),
        ("Transpose", X.T[None], "failed"),
        ("Transpose", X.T.astype(np.float64), "failed"),
        ("Shape", np.int32([1, 2]), "failed"),
        ("Reshape", X, "failed"),
        ("StringSplit", X, "refused"),
    ],
)
def test_the_runner_is_strict(op, want, verdict):
    x, y = onnx.ValueInfoProto(name="x"), onnx.ValueInfoProto(name="y")
    graph = onnx.helper.make_graph([onnx.helper.make_node(op, ["x"], ["y"])], op, [x], [y])
    model = onnx.helper.make_model(graph)
    case = report.TestCase(op, op, None, None, model, [([X], [want])], "node", rtol=1e-3, atol=1e-7)
    assert report.run(case).verdict == verdict
