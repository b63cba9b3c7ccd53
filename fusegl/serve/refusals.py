"""Why a request gets no answer, as an HTTP status and a cause."""

from collections.abc import Iterator
from contextlib import contextmanager

from fusegl.errors import FuseGLError, LimitError, TraceError

# What NumPy, or a function's own checks, raise for inputs that don't suit.
_BAD_INPUT = (TraceError, ValueError, TypeError, LookupError, ArithmeticError, AssertionError)


class Refusal(Exception):
    def __init__(self, cause: str, status: int = 400) -> None:
        super().__init__(cause)
        self.status = status


@contextmanager
def blaming_the_inputs(*, limit_status: int = 413) -> Iterator[None]:
    """Any other error is the server's own."""
    try:
        yield
    except _BAD_INPUT as error:
        raise Refusal(cause(error)) from None
    except (LimitError, MemoryError) as error:
        raise Refusal(cause(error), limit_status) from None


def cause(error: BaseException) -> str:
    return str(error) if isinstance(error, Refusal | FuseGLError) else f"{type(error).__name__}: {error}"
