"""Which opset a node belongs to, and which function serves its operator there."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

import onnx
import onnx.inliner

from fusegl.onnx._registry import EARLIER, OPERATORS, Unsupported, refusal

OLDEST = 7
NEWEST = 29  # that `_ops` implements, whichever onnx is installed
DEFAULT_DOMAINS = ("", "ai.onnx")
OWN_OPSET = "fusegl.opset"  # an attribute of a node that comes from a function


def opset_of(proto: onnx.ModelProto | onnx.FunctionProto) -> int:
    opset = max((each.version for each in proto.opset_import if each.domain in DEFAULT_DOMAINS), default=0)
    if opset > NEWEST:
        raise refusal([f"opset {opset}, where the newest is {NEWEST}. Export it with an older opset."])
    return opset


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    return _without_standard_functions(_without_own_functions(model))


def _without_standard_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """The standard defines some operators by others, which does for those that `_ops` lacks."""
    lacking = {(node.domain, node.op_type) for node in model.graph.node if node.op_type not in OPERATORS}
    defined = [(domain, op) for domain, op in lacking if is_function(domain, op)]
    if not defined:
        return model
    typed = onnx.shape_inference.infer_shapes(model)  # a definition may depend on its inputs' types
    try:
        return onnx.inliner.inline_selected_functions(typed, defined, inline_schema_functions=True)
    except RuntimeError:  # the operator is then refused by its name
        return model


def is_function(domain: str, op: str) -> bool:
    schema = onnx.defs.get_schema(op, domain) if onnx.defs.has(op, domain) else None
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))  # type: ignore[attr-defined]


def _without_own_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """The inliner skips one of another opset, so the nodes carry that instead."""
    if not model.functions:
        return model
    model = copy.deepcopy(model)
    for function in model.functions:
        own = onnx.helper.make_attribute(OWN_OPSET, opset_of(function) or opset_of(model))
        function.ClearField("opset_import")
        for node in function.node:
            node.attribute.append(own)
    return onnx.inliner.inline_local_functions(model)


def definition(op: str, opset: int) -> Callable[..., Any]:
    if opset < OLDEST and _has_changed(op, opset):
        raise Unsupported(f"opset {opset}, where the oldest is {OLDEST}")
    before, earlier = EARLIER.get(op, (0, OPERATORS[op]))
    return earlier if opset < before else OPERATORS[op]


@cache
def _has_changed(op: str, opset: int) -> bool:
    """Many older models are fine: their operators mean what they do in the oldest opset that we support."""
    versions = [each.since_version for each in onnx.defs.get_all_schemas_with_history() if each.name == op]
    return any(opset < version <= OLDEST for version in versions)
