"""Which of a model's errors a client may read. Any that isn't listed here is the server's own."""

import dis
import re
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import TracebackType

import numpy as np

from fusegl.errors import FuseGLError, LimitError, TraceError
from fusegl.serve.libraries import is_library
from fusegl.serve.refusals import LONGEST_CAUSE, Refusal, logged

# What NumPy, or a function's own checks, raise for inputs that don't suit.
_BAD_INPUT = (ValueError, TypeError, IndexError, ArithmeticError, AssertionError)
# The words by which NumPy and fusegl complain about arrays, and not about how they were called.
_ABOUT_ARRAYS = re.compile(
    r"""\b( shapes? | sizes? | length | dimensions? | dimensional | ndim | rank | \d-?d | axis | axes
    | broadcast | index | indices | bounds | range | dtypes? | cast | ufunc | integers? | boolean
    | real\ numbers | scalars? | unsized | declares | empty | zero | negative | finite | NaN | matrix
    | division | overflow )\b""",
    re.VERBOSE | re.IGNORECASE,
)
# C code leaves no frame, so only its words tell that it was NumPy or Python that the model's own line called.
_KNOWN_OPENING = re.compile(
    r"""(list\ |tuple\ )?(index|indices)\ (-?\d+\ is\ out|out\ of\ range|must\ be\ integers)
    | too\ many\ (indices|values\ to\ unpack) | not\ enough\ values\ to\ unpack
    | only\ integer | arrays\ used\ as\ indices | boolean\ index\ did | slice\ (indices|step)
    | operands\ could\ not | could\ not\ broadcast | shape\ mismatch | shapes\ \( | matmul:\ Input
    | cannot\ reshape | can\ only\ specify\ one | negative\ dimensions | axis\ -?\d+\ is\ out | axes\ don't
    | all\ the\ input\ array | ufunc\ ' | Cannot\ cast | Python\ int(eger\ -?\d+\ out|\ too\ large)
    | cannot\ convert\ float\ (NaN|infinity) | '[\w.]+'\ object\ cannot\ be\ interpreted\ as\ an\ integer
    | (float\ |integer\ )?(floor\ )?(division|modulo)\ (or\ modulo\ )?by\ zero | math\ (domain|range)\ error
    | The\ numpy\ boolean | numpy\ boolean\ subtract | only\ (length-1|0-dimensional)\ arrays
    | zero-size\ array | attempt\ to\ get\ arg | array\ is\ too\ big | Maximum\ allowed
    | need\ at\ least\ one\ array
    | The\ truth\ value\ of\ an\ (empty\ )?array | object\ of\ type\ '(int|float|bool)'\ has\ no\ len""",
    re.VERBOSE,
)
_QUOTED_NAME = re.compile(r"(?<!\w)''?(?:numpy\.)?([^'\s]+)''?")
_QUOTE = re.compile(r"""(?<!\w)b?'|" """, re.VERBOSE)
_NUMPYS_WORDS = {"safe", "same_kind", "constant", "list", "int", "float", "O", "...", *dir(np)}
# Requests hold no files, so these modules complain about the server's own arrays.
_NOT_OF_INPUTS = (
    "numpy.lib._npyio",
    "numpy.lib._format",
    "numpy.lib.format",
    "numpy.testing",
    "numpy._core.memmap",
)
_PATH = re.compile(
    r"""
      (?<!\w) (['"]) [^'"\n]* [/\\] [^'"\n]* \1  # in quotes, it may hold spaces
    | (?<![\w)\]]) (?:[A-Za-z]:|~|\.\.?)? [/\\]+ [\w.] (?:\S | \ (?=\S*[/\\]\w))*  # from a root
    | [\w.-]+ [/\\] \S* \.[A-Za-z]\w*  # from the working folder
    | [\w.-]+ \.py \b
    """,
    re.VERBOSE,
)


class Blame:
    def __init__(self, package: str | None, inputs: Collection[str]) -> None:
        """`package` is the function's, which may be an installed one. An ONNX model has None."""
        self._package, self._public = package, _NUMPYS_WORDS.union(inputs)

    @contextmanager
    def on_the_inputs(self, *, limit_status: int = 413) -> Iterator[None]:
        try:
            yield
        except TraceError as error:  # the model's author may need the line
            cause = "the model can't be traced with these inputs" if self._quotes(error) else cause_of(error)
            raise logged(str(error), cause=cause, status=400) from None
        except (LimitError, MemoryError) as error:
            raise Refusal(cause_of(error), limit_status) from None
        except _BAD_INPUT as error:
            if not self._is_for_the_client(error):
                raise
            if not str(error):
                raise logged("a check failed", error, "the model refuses these inputs", 400) from None
            raise Refusal(cause_of(error)) from None

    def _is_for_the_client(self, error: Exception) -> bool:
        entry = error.__traceback__
        assert entry
        if any(_module(frame.f_globals).startswith(_NOT_OF_INPUTS) for frame, _ in traceback.walk_tb(entry)):
            return False
        while entry.tb_next:
            entry = entry.tb_next
        module, text = _module(entry.tb_frame.f_globals), _message(error)
        package = module.partition(".")[0]
        if module.startswith("fusegl.live.") and not _is_raise(
            entry
        ):  # a hook has called C code for the model
            return bool(_KNOWN_OPENING.match(text)) and not self._quotes(error)
        if package not in ("fusegl", "numpy"):
            if _is_raise(entry):
                return self._is_the_models(package, entry.tb_frame.f_code.co_filename)
            return bool(_KNOWN_OPENING.match(text)) and not self._quotes(error)
        if isinstance(error, AssertionError) or self._quotes(error):
            return False
        if package == "fusegl" and _is_raise(entry) and not isinstance(error, TypeError):
            return True
        return bool(_KNOWN_OPENING.match(text) or _ABOUT_ARRAYS.search(_QUOTED_NAME.sub("", text)))

    def _is_the_models(self, package: str, path: str) -> bool:
        return package == self._package or not (package in sys.stdlib_module_names or is_library(path))

    def _quotes(self, error: Exception) -> bool:
        """Whether it quotes text that the client can't know. NumPy and fusegl put all text in quotes."""
        if self._package is None:  # a graph has only the names of its nodes
            return False
        rest = _QUOTED_NAME.sub(lambda name: "" if name[1] in self._public else name[0], _message(error))
        return bool(_QUOTE.search(rest))


def _module(namespace: dict[str, object]) -> str:
    return str(namespace.get("__name__"))


def _is_raise(entry: TracebackType) -> bool:
    """Whether the error began at a `raise` or an `assert`. Raising it again doesn't move its beginning."""
    return entry.tb_frame.f_code.co_code[entry.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def _message(error: Exception) -> str:
    """Without the indented lines in which errors quote source."""
    return re.split(r"\n[ \t]", str(error)[:LONGEST_CAUSE])[0]


def cause_of(error: Exception) -> str:
    text = _PATH.sub("<path>", _message(error))
    return text if isinstance(error, FuseGLError) else f"{type(error).__name__}: {text}"
