"""A page on which to try an exported function, as one file."""

import base64
import gzip
from html import escape
from string import Template
from typing import Any

import numpy as np

from fusegl.codegen.compilation import Compilation
from fusegl.ir.dtypes import native
from fusegl.ir.spec import Spec
from fusegl.trace.arguments import Arguments
from fusegl.web import bundling
from fusegl.web.data import Json


def page(data: Json, summary: str, arguments: Arguments, compilation: Compilation) -> str:
    examples = {
        "arrays": [None if type(array) is Spec else _encoded(array) for array in arguments.arrays],
        "floats": [repr(number).replace("inf", "Infinity") for number in arguments.floats],
        "kernels": [[kernel.name, kernel.source] for kernel in compilation.kernels],
    }
    scripts = (f"page/{name}.js" for name in ("elements", "inputs", "outputs", "page"))
    return Template(bundling.asset("page/page.html")).substitute(
        title=_text(data["name"]),
        summary=_text(summary),
        style=bundling.asset("page/page.css"),
        data=bundling.literal(_showing_writes(data)),
        examples=bundling.literal(examples),
        script=bundling.runner(*scripts),
    )


def _showing_writes(data: Json) -> Json:
    """What the function writes to an argument is shown as a result, and the control stays as it is."""
    shown = [[each["name"], each["pattern"]] for each in data["written"]]
    if shown and data["result"] != {"constant": None}:
        shown.insert(0, ["result", data["result"]])
    return data | {"written": [], "result": {"entries": shown} if shown else data["result"]}


def _encoded(values: Any) -> str:
    array = np.asarray(values)
    return base64.b64encode(gzip.compress(array.astype(native(array.dtype)).tobytes(), mtime=0)).decode()


def _text(text: str) -> str:
    return escape(text).encode("ascii", "xmlcharrefreplace").decode()
