"""The order in memory of a call's new arrays, which decides whether `reshape` and `ravel` give views."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.trace import recording, storage
from fusegl.trace.layout import Layout
from fusegl.trace.registry import OWN_LAYOUT
from fusegl.trace.storage import Storage
from fusegl.trace.tracer.stored import Stored, is_laid_out, read


def laid_out(implementation: Callable[..., Any], args: Any, kwargs: dict[str, Any], in_c_order: bool) -> Any:
    """Makes the call. A new array is in C order if its operands are, or in Fortran's on request.

    Otherwise its order is unknown.
    """
    start = next(storage.clock)
    result = implementation(*args, **kwargs)
    if implementation in OWN_LAYOUT:
        return result
    is_several = issubclass(type(result), tuple | list)
    for leaf in result if is_several else [result]:
        if issubclass(type(leaf), Stored) and leaf._storage.made > start and not leaf._storage.is_captured:
            contiguous = in_c_order or not _has_order(leaf)
            if is_several or not _is_fresh(leaf, contiguous):
                leaf._hold(Storage(read(leaf), contiguous))
            if len(leaf.shape) > 1 and kwargs.get("order") in ("F", "f"):
                _lay_out_as_fortran(leaf)
    return result


def _has_order(array: Stored) -> bool:
    return len(array.shape) > 1 and len([extent for extent in array.shape if extent > 1]) > 1


def _is_fresh(array: Stored, contiguous: bool) -> bool:
    """Whether it is as if it had just been given a storage of its own."""
    memory = array._storage
    return not array._view and array._writable and memory.contiguous == contiguous and memory.is_untouched


def _lay_out_as_fortran(array: Stored) -> None:
    backwards = range(array.ndim)[::-1]
    node = recording.builder().transpose(read(array), backwards)
    array._hold(Storage(node, True), Layout.whole(node.shape).transposed(backwards))


def keeps_c_order(argument: Any) -> bool:
    """Whether a ufunc's results from it are in C order. Its broadcast axes have no say in that."""
    if type(argument) is np.ndarray:
        return Layout(argument.shape, argument.strides).is_ordered
    if not issubclass(type(argument), Stored) or not _has_order(argument):
        return True
    return is_laid_out(argument) and (not argument._view or argument._view.is_ordered)


def copies_in_c_order(argument: Any) -> bool:
    """The same for a copy, which puts broadcast axes last. A repeated row's is in Fortran's order."""
    if type(argument) is np.ndarray:
        view = Layout(argument.shape, argument.strides)
    elif issubclass(type(argument), Stored) and argument._view:
        view = argument._view
    else:
        return keeps_c_order(argument)
    are_broadcast = [stride == 0 for extent, stride in view.pairs if extent > 1]
    return keeps_c_order(argument) and are_broadcast == sorted(are_broadcast)
