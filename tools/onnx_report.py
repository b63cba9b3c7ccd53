"""Runs ONNX's node tests, and rewrites the counts and the lists of operators in docs/onnx.md."""

import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests

from fusegl import TraceError
from fusegl.onnx import backend
from fusegl.onnx._registry import OPERATORS

PAGE = Path(__file__).parent.parent / "docs/onnx.md"
_PLAIN = {
    TensorProto.FLOAT,
    TensorProto.BOOL,
    *(getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)),
}


class Outcome(NamedTuple):
    case: TestCase
    verdict: str  # "passed", "refused" or "failed"
    reason: str = ""


@cache
def cases() -> list[TestCase]:
    """Takes seconds, as ONNX computes the expected outputs."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def is_plain(case: TestCase) -> bool:
    """Whether it has only float32, integer and boolean inputs and outputs."""
    graph = case.model.graph
    return all(each.type.tensor_type.elem_type in _PLAIN for each in (*graph.input, *graph.output))


def operators(case: TestCase) -> set[str]:
    return {node.op_type for node in _nodes(case.model.graph)}


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def run(case: TestCase) -> Outcome:
    try:
        prepared = backend.prepare(case.model)
        for inputs, outputs in case.data_sets:
            results = prepared.run([_array(each) for each in inputs])
            for got, want in zip(results, outputs, strict=True):
                _compare(got, _array(want), case)
    except TraceError as error:
        return Outcome(case, "refused" if _names_the_cause(str(error), case) else "failed", str(error))
    except Exception as error:
        return Outcome(case, "failed", f"{type(error).__name__}: {error}")
    return Outcome(case, "passed")


def _array(value: Any) -> np.ndarray:
    return onnx.numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def _compare(got: np.ndarray, want: np.ndarray, case: TestCase) -> None:
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, case.rtol, case.atol, strict=True)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def _names_the_cause(message: str, case: TestCase) -> bool:
    """A TraceError from inside an operator has its name too, but is a bug and not a refusal."""
    causes = message.partition("the model uses what fusegl doesn't support: ")[2]
    return not set(re.findall(r"\w+", causes)).isdisjoint({*operators(case), *TensorProto.DataType.keys()})


def failures(outcomes: list[Outcome]) -> list[str]:
    return [f"{each.case.name}: {each.reason}" for each in outcomes if each.verdict == "failed"]


def table(outcomes: list[Outcome]) -> str:
    def row(label: str, chosen: list[Outcome]) -> str:
        counts = Counter(each.verdict for each in chosen)
        numbers = (len(chosen), counts["passed"], counts["refused"], counts["failed"])
        return f"| {label} | {' | '.join(f'{n:,}' for n in numbers)} |"

    def listed(label: str, names: set[str]) -> str:
        return f"| {label} ({len(names)}) | {' '.join(f'`{name}`' for name in sorted(names))} |"

    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    lines = [
        f"| Node tests of onnx {'.'.join(onnx.__version__.split('.')[:2])} | All | Pass | Refused | Fail |",
        "|---|---:|---:|---:|---:|",
        row(
            "With only float32, integer and boolean inputs and outputs",
            [each for each in outcomes if is_plain(each.case)],
        ),
        row("With any types", outcomes),
        "",
        "| Operators | Names |",
        "|---|---|",
        listed("Supported", set(OPERATORS)),
        listed("Refused", standard - set(OPERATORS)),
    ]
    return "\n".join(["<!-- table -->", *lines, "<!-- end -->"])


def main() -> int:
    outcomes = [run(case) for case in cases()]
    PAGE.write_text(re.sub(r"(?s)<!-- table -->.*<!-- end -->", lambda _: table(outcomes), PAGE.read_text()))
    print(*failures(outcomes), dict(Counter(each.verdict for each in outcomes)), sep="\n")
    return bool(failures(outcomes))


if __name__ == "__main__":
    sys.exit(main())
