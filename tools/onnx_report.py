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
from fusegl.onnx._opsets import is_function
from fusegl.onnx._registry import OPERATORS

PAGE = Path(__file__).parent.parent / "docs/onnx.md"
_NOISY = "test_dft_inverse", "test_dft_inverse_opset19"  # they expect 2e-7 where the answer is exactly 0
_PLAIN = {
    TensorProto.FLOAT,
    TensorProto.BOOL,
    *(getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)),
}


class Outcome(NamedTuple):
    case: TestCase
    verdict: str  # "passed", "unrepeatable", "refused" or "failed"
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


def is_random(case: TestCase) -> bool:
    """Whether it expects one draw of its author's, which no runtime can repeat."""
    return not operators(case).isdisjoint({"Bernoulli", "RandomUniformLike"})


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
    return Outcome(case, "unrepeatable" if is_random(case) or case.name in _NOISY else "passed")


def _array(value: Any) -> Any:
    """Or a list of them, or None."""
    if value is None or type(value) is list:
        return value and list(map(_array, value))
    return onnx.numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def _compare(got: Any, want: Any, case: TestCase) -> None:
    if want is None or type(want) is list:
        assert type(got) is type(want)
        for pair in zip(got or (), want or (), strict=True):
            _compare(*pair, case)
    elif is_random(case):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
    elif case.name in _NOISY:
        np.testing.assert_allclose(got, np.where(abs(want) < 1e-6, 0, want), case.rtol, 1e-6, strict=True)
    elif want.dtype.kind == "f":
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
        numbers = len(chosen), *(counts[each] for each in ("passed", "unrepeatable", "refused", "failed"))
        return f"| {label} | {' | '.join(f'{n:,}' for n in numbers)} |"

    def listed(label: str, names: set[str]) -> str:
        return f"| {label} ({len(names)}) | {' '.join(f'`{name}`' for name in sorted(names))} |"

    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    supported = {*OPERATORS, *(name for name in standard if is_function("", name))}
    release = ".".join(onnx.__version__.split(".")[:2])
    lines = [
        f"| Node tests of onnx {release} | All | Pass | Unrepeatable | Refused | Fail |",
        "|---|---:|---:|---:|---:|---:|",
        row(
            "With only float32, integer and boolean inputs and outputs",
            [each for each in outcomes if is_plain(each.case)],
        ),
        row("With any types", outcomes),
        "",
        "| Operators | Names |",
        "|---|---|",
        listed("Supported", supported),
        listed("Refused", standard - supported),
    ]
    return "\n".join(["<!-- table -->", *lines, "<!-- end -->"])


def main() -> int:
    outcomes = [run(case) for case in cases()]
    PAGE.write_text(re.sub(r"(?s)<!-- table -->.*<!-- end -->", lambda _: table(outcomes), PAGE.read_text()))
    print(*failures(outcomes), dict(Counter(each.verdict for each in outcomes)), sep="\n")
    return bool(failures(outcomes))


if __name__ == "__main__":
    sys.exit(main())
