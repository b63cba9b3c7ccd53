"""What an exported function takes and gives: as patterns for `runner/values.js`, and as TypeScript."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.ir.spec import Spec
from fusegl.live.whole.call import Trace
from fusegl.live.whole.results import Captured, Number, Output
from fusegl.trace import trees
from fusegl.trace.arguments import Arguments, is_array, signature
from fusegl.trace.recording import refuse
from fusegl.web.data import Json
from fusegl.web.numbers import Numbers

_TYPED_ARRAYS = {"bool": "Uint8", "int64": "BigInt64", "uint64": "BigUint64", "complex64": "Float32"}
_TYPED_ARRAYS["complex128"] = "Float64"
_RESERVED = """arguments await case catch const debugger default delete do enum eval export extends false
function implements instanceof interface let new null package private protected public static super switch
this throw true typeof var void"""


def _pattern(tree: Any, leaf: Callable[[Any], Json]) -> Json:
    if isinstance(tree, dict) and next(trees.branches(tree), None) is not None:
        return {"entries": [[str(key), _pattern(item, leaf)] for key, item in tree.items()]}
    if trees.is_dataclass(tree):
        return _pattern(trees.attributes(tree), leaf)
    if next(trees.branches(tree), None) is not None:
        return {"items": [_pattern(item, leaf) for item in tree]}
    return leaf(tree)


def _array(position: int, array: Any) -> Json:
    return {"array": position, "shape": list(map(int, array.shape)), "dtype": array.dtype.name}


def _constant(value: Any) -> Json:
    """JSON has neither NaN nor a function, so such a one can only be left out."""
    is_plain = type(value) in (type(None), bool, int, str) or (type(value) is float and math.isfinite(value))
    return {"constant": value} if is_plain else {"constant": None, "any": True}


def parameters(function: Any, arguments: Arguments) -> list[Json]:
    """In the order in which the function declares them."""
    arrays, floats = (
        [_Slot(i) for i in range(len(arguments.arrays))],
        [_Slot(~i) for i in range(len(arguments.floats))],
    )
    args, kwargs = arguments.replaced(arrays, floats)

    def leaf(value: Any) -> Json:
        if type(value) is not _Slot:
            return _constant(value)
        position = value.position
        return _array(position, arguments.arrays[position]) if position >= 0 else {"float": ~position}

    try:
        declared = list(signature(function).parameters)
    except ValueError:  # some built-in functions have none
        declared = []
    later = sorted(kwargs, key=lambda name: declared.index(name) if name in declared else len(declared))
    named = [
        *zip(arguments.parameters.names(len(args)), args, strict=True),
        *((name, kwargs[name]) for name in later),
    ]
    found = []
    for name, value in named:
        is_fixed = _Slot not in map(type, trees.leaves(value))
        pattern = _constant(value) if is_fixed else _pattern(value, leaf)
        found.append({"name": name, "isFixed": is_fixed, "pattern": pattern})
    return found


class _Slot:
    """An array's position among the call's, or the complement of a float's."""

    def __init__(self, position: int) -> None:
        self.position = position


def result(trace: Trace, numbers: Numbers) -> Json:
    def leaf(value: Any) -> Json:
        if type(value) is Output:
            node = trace.graph.outputs[value.position]
            return _array(value.position, Spec(node.shape, node.dtype))
        if type(value) is Number:
            return {"number": numbers.of(value.position)["at"]}
        value = value.value if type(value) is Captured else value
        if type(value) in (float, complex):
            return {"number": np.ravel(numbers.operand(value)).tolist()}
        if type(value) is int and abs(value) > 2**53:
            raise refuse(f"JavaScript's numbers can't hold {value}. Return it as an np.int64.")
        if is_array(value) or "any" in (found := _constant(value)):
            raise refuse(
                f"An exported function returns arrays, numbers and text, and not a {type(value).__name__}."
            )
        return found

    return _pattern(trace.result, leaf)


def written(trace: Trace, arguments: Arguments) -> list[Json]:
    """The arguments that the function writes to, each with the output that is its new contents."""
    found = []
    for output in trace.outputs:
        if (position := output.argument) is not None:
            pattern = _array(output.position, arguments.arrays[position])
            found.append({"name": arguments.array_names[position], "argument": position, "pattern": pattern})
    return found


def typed_array(dtype: str) -> str:
    return f"{_TYPED_ARRAYS.get(dtype, dtype.capitalize())}Array"


def picture_channels(shape: list[int], dtype: str) -> int:
    """0 if an array like this can't be a picture. `runner/pictures.js` has the same rule."""
    shape = shape[1:] if len(shape) == 4 and shape[0] == 1 else shape
    channels = {2: 1, 3: shape[-1] if shape else 0}.get(len(shape), 0)
    return channels if channels in (1, 3, 4) and dtype in ("uint8", "float32") and np.prod(shape) else 0


def declarations(data: Json) -> dict[str, str]:
    """The parts of the module's `.d.ts`."""
    names: list[str] = []
    for each in data["parameters"]:
        name = re.sub(r"\W", "_", each["name"], flags=re.ASCII)
        while name in (*_RESERVED.split(), *names) or not name[0].isalpha():
            name = f"{name}_" if name[0].isalpha() else f"p{name}"
        names.append(name)
    pairs = [
        (name, each) for name, each in zip(names, data["parameters"], strict=True) if not each["isFixed"]
    ]
    listed = "".join(f"\n    {name}: {_type(each['pattern'], _argument)}," for name, each in pairs)
    return {
        "parameters": listed + "\n  " * bool(listed),
        "result": _type(data["result"], lambda array: f"Result<{typed_array(array['dtype'])}>{_note(array)}"),
        "resident": _type(data["result"], lambda array: f"Resident<{typed_array(array['dtype'])}>"),
    }


def _note(array: Json) -> str:
    return f" /* {array['dtype']}{array['shape']} */"


def _argument(array: Json) -> str:
    kinds = [f"Values<{typed_array(array['dtype'])}>"]
    if picture_channels(array["shape"], array["dtype"]):
        kinds.append("TexImageSource")
    if not array["shape"]:
        kinds.append("number | bigint | boolean")
    return " | ".join(kinds) + _note(array)


def _type(pattern: Json, array: Callable[[Json], str]) -> str:
    if "items" in pattern:
        return f"[{', '.join(_type(item, array) for item in pattern['items'])}]"
    if "entries" in pattern:
        fields = (f"{json.dumps(key)}: {_type(item, array)}" for key, item in pattern["entries"])
        return f"{{ {'; '.join(fields)} }}"
    if "constant" in pattern:
        return "unknown" if "any" in pattern else json.dumps(pattern["constant"])
    if len(pattern.get("number", ())) == 2:
        return "[number, number]"
    return array(pattern) if "array" in pattern else "number"
