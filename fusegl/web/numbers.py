"""A trace's arithmetic among Python floats, as steps for `runner/numbers.js`.

A step is a name and its operands. Each operand is the position of a float argument or of an earlier step.
"""

import math
import operator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from fusegl.live.whole.builtins import sum_of
from fusegl.nn._sampling import not_negative
from fusegl.trace import operands
from fusegl.trace.functions.ranges import distance
from fusegl.trace.recording import refuse
from fusegl.trace.tape import Slot, Tape

_OF_MATH = "sin cos tan sinh cosh tanh exp expm1 log log2 log10 log1p sqrt cbrt hypot"
_NAMES: dict[Any, str] = {getattr(module, name): name for name in _OF_MATH.split() for module in (math, np)}
for _name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"):
    _NAMES |= dict.fromkeys([getattr(math, f"a{_name}"), getattr(np, f"arc{_name}")], f"a{_name}")
for _name, _functions in {
    "add": (operator.add, np.add),
    "subtract": (operator.sub, np.subtract),
    "multiply": (operator.mul, np.multiply),
    "divide": (operator.truediv, np.divide),
    "remainder": (operator.mod, np.remainder),
    "floorDivide": (operator.floordiv, np.floor_divide),
    "pow": (operator.pow, math.pow, np.power, np.float_power),
    "abs": (operator.abs, math.fabs, np.absolute, np.fabs),
    "max": (np.maximum,),
    "min": (np.minimum,),
    "notNegative": (not_negative,),
    **{name: (getattr(np, name),) for name in ("floor", "ceil", "trunc", "sign")},
}.items():
    _NAMES |= dict.fromkeys(_functions, _name)
# Those that are another with a constant. None stands for the operand.
_WITH_CONSTANTS: dict[Any, tuple[Any, ...]] = {
    **dict.fromkeys([operator.neg, np.negative], ("multiply", None, -1)),
    **dict.fromkeys([math.radians, np.radians, np.deg2rad], ("multiply", None, math.pi / 180)),
    **dict.fromkeys([math.degrees, np.degrees, np.rad2deg], ("multiply", None, 180 / math.pi)),
    **dict.fromkeys([math.exp2, np.exp2], ("pow", 2, None)),
    np.square: ("multiply", None, None),
    np.reciprocal: ("divide", 1, None),
}
_CONVERSIONS = (operands.converted, operands.stored, operator.pos, np.positive)


class _Complex(NamedTuple):
    real: int
    imag: int


class Numbers:
    def __init__(self, tape: Tape, names: list[str]) -> None:
        """`names` are the arguments' that the floats come from."""
        self.steps: list[list[Any]] = []
        self._tape, self._count = tape, len(names)
        self._found: list[Any] = list(range(len(names)))  # for each of the tape's values
        for position in tape.pinned:
            raise refuse(
                f"This needs the value of {names[position]}, and an exported function's floats are known "
                "only in the browser. Use NumPy's ufuncs on it, or list it in jit's static_argnames.",
                tape.lines[position],
            )
        for function, args, _ in tape.steps:
            self._found.append(self._translated(function, args, tape.values[len(self._found)]))

    def of(self, position: int) -> dict[str, Any]:
        """Where the numbers of one of the tape's values are, and its dtype."""
        found = self._found[position]
        return {"at": np.ravel(found).tolist(), "dtype": np.asarray(self._tape.values[position]).dtype.name}

    def _step(self, name: str, *args: Any) -> int:
        self.steps.append([name, *args])
        return self._count + len(self.steps) - 1

    def operand(self, value: Any) -> Any:
        if type(value) is Slot:
            return self._found[value.position]
        if np.iscomplexobj(value):
            return _Complex(self.operand(value.real), self.operand(value.imag))
        return self._step("constant", repr(float(value)).replace("inf", "Infinity"))

    def _translated(self, function: Any, args: tuple[Any, ...], value: Any) -> Any:
        found, dtype = self._computed(function, args), np.asarray(value).dtype
        if found is None or (dtype.kind == "c") != (np.size(found) == 2 * np.size(value)):
            found = _Complex(found, self.operand(0)) if type(found) is int else self._refuse(function)
        if type(value) is float and type(found) is int and function not in _CONVERSIONS:
            return self._step(
                "finite", found, *(self._found[arg.position] for arg in args if type(arg) is Slot)
            )
        if dtype.kind in "iub" or type(found) is not int or dtype.itemsize == 8:
            return self._whole(found, dtype)
        return self._step("fround" if dtype.itemsize == 4 else "f16round", found)

    def _whole(self, found: Any, dtype: np.dtype) -> Any:
        if dtype.kind not in "iub" or type(found) is not int:
            return found
        return (
            self._step("abs", self._step("sign", found)) if dtype.kind == "b" else self._step("trunc", found)
        )

    def _refuse(self, function: Any) -> Any:
        raise refuse(
            "The browser can't redo what this does with a Python float. Fix the float's value, by listing it "
            "in jit's static_argnames.",
            self._tape.lines[len(self._found)],
        )

    def _computed(self, function: Any, args: tuple[Any, ...]) -> Any:
        """None if the runner has nothing for it."""
        if function in _CONVERSIONS or (isinstance(function, type) and len(args) == 1):
            return self.operand(args[0])
        if function is getattr:
            number = self._complex(self.operand(args[0]))
            return getattr(number, args[1])
        if function is operands.array_of:
            is_complex, numbers = args[1].kind == "c", list(map(self.operand, args[2:]))
            return list(map(self._complex, numbers)) if is_complex else numbers
        if function is sum_of:
            return reduce(partial(self._step, "add"), map(self.operand, args))
        if function is distance:
            function, args = operator.sub, args[::-1]
        name, given = _NAMES.get(function), args
        if function in _WITH_CONSTANTS:
            name, *rest = _WITH_CONSTANTS[function]
            given = tuple(args[0] if each is None else each for each in rest)
        if function is math.log and len(args) == 2:
            return self._step("divide", *(self._step("log", self.operand(each)) for each in args))
        numbers = list(map(self.operand, given)) if name else []
        if _Complex in map(type, numbers):
            return self._of_complex(name, *map(self._complex, numbers))
        return self._step(name, *numbers) if name else None

    def _complex(self, number: Any) -> _Complex:
        return number if type(number) is _Complex else _Complex(number, self.operand(0))

    def _of_complex(self, name: str | None, z: _Complex, w: Any = None) -> _Complex | None:
        add, subtract, times = (partial(self._step, each) for each in ("add", "subtract", "multiply"))
        if name in ("add", "subtract"):
            return _Complex(self._step(name, z.real, w.real), self._step(name, z.imag, w.imag))
        if name == "multiply":
            real = subtract(times(z.real, w.real), times(z.imag, w.imag))
            return _Complex(real, add(times(z.real, w.imag), times(z.imag, w.real)))
        if name == "divide":
            norm = add(times(w.real, w.real), times(w.imag, w.imag))
            inverse = (self._step("divide", each, norm) for each in (w.real, times(w.imag, self.operand(-1))))
            return self._of_complex("multiply", z, _Complex(*inverse))
        if name == "exp":
            size = self._step("exp", z.real)
            return _Complex(times(size, self._step("cos", z.imag)), times(size, self._step("sin", z.imag)))
        return None
