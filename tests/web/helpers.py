"""Runs exported functions in Chromium, and compares them with NumPy."""

import base64
import copy
import itertools

import numpy as np

import fusegl
from fusegl.trace import trees
from fusegl.web.interface import typed_array


class Site:
    def __init__(self, page, folder):
        self.page, self.folder, self.problems, self._numbers = page, folder, [], itertools.count()
        page.on("console", self._note)
        page.on("pageerror", lambda error: self.problems.append(str(error)))

    def _note(self, message):
        is_advice = "Performance" in message.text or "CONTEXT_LOST_WEBGL" in message.text
        if not is_advice and "software WebGL" not in message.text:
            self.problems.append(message.text)

    def export(self, function, *args, **kwargs):
        name = f"f {next(self._numbers)}.js"
        fusegl.export(function, self.folder / name, *args, **kwargs)
        return name

    def run(self, name, script, *args):
        """The script sees the module's `load`, the harness's `failure`, and `args`. It returns a value."""
        source = f"""async ([name, given]) => {{
            const {{ failure, packed, unpacked }} = await import("/harness.js");
            const [load, args] = [(await import("/" + encodeURIComponent(name))).default, unpacked(given)];
            return packed(await (async () => {{ {script} }})());
        }}"""
        return _unpacked(self.page.evaluate(source, [name, _packed(list(args))]))

    def call(self, name, *args):
        """The result, and the arguments afterwards."""
        script = "const f = await load(); try { return [await f(...args), args]; } finally { f.dispose(); }"
        return self.run(name, script, *args)

    def check(self, function, *args, rtol=1e-5, atol=1e-6, examples=None, plain=None, float_rtol=1e-12):
        """It returns what NumPy does, and leaves the arguments the same."""
        got, after = self.call(self.export(function, *(examples or args)), *args)
        theirs = copy.deepcopy(args)
        with np.errstate(all="ignore"):
            want = (plain or getattr(function, "__wrapped__", function))(*theirs)
        assert_alike(got, want, rtol, atol, float_rtol)
        for ours, array in zip(trees.leaves(after), trees.leaves(theirs), strict=True):
            if isinstance(array, np.ndarray):
                assert_alike(ours.view(array.dtype).reshape(array.shape), array, rtol, atol)


def assert_alike(got, want, rtol, atol, float_rtol=1e-12):
    """`float_rtol` is for Python's floats, which the runner computes in doubles."""
    if trees.is_dataclass(want):
        want = trees.attributes(want)
    if isinstance(want, dict):
        assert list(got) == list(want)
        got, want = list(got.values()), list(want.values())
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair, rtol, atol, float_rtol)
    elif type(want) is float:
        np.testing.assert_allclose(got, want, rtol=float_rtol)
    elif not isinstance(want, np.ndarray | np.generic):
        assert got == want
    elif want.dtype.kind in "fc" or atol >= 1:
        np.testing.assert_allclose(got * 1.0, want * 1.0, rtol, atol, strict=True)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def _packed(value):
    if isinstance(value, np.ndarray | np.generic):
        return {"base64": base64.b64encode(value.tobytes()).decode(), "type": typed_array(value.dtype.name)}
    if trees.is_dataclass(value):
        value = trees.attributes(value)
    if isinstance(value, dict):
        return {key: _packed(item) for key, item in value.items()}
    return list(map(_packed, value)) if isinstance(value, tuple | list) else value


def _unpacked(value):
    if isinstance(value, list):
        return list(map(_unpacked, value))
    if not isinstance(value, dict):
        return value
    if "base64" in value:
        dtype = value["type"].removesuffix("Array").removeprefix("Big").replace("Clamped", "").lower()
        return np.frombuffer(base64.b64decode(value["base64"]), dtype)
    if value.keys() == {"data", "shape", "dtype"}:
        assert value["data"]["type"] == typed_array(value["dtype"])
        return _unpacked(value["data"]).view(value["dtype"]).reshape(value["shape"])
    return {key: _unpacked(item) for key, item in value.items()}
