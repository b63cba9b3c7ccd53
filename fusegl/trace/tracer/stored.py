"""An array's place in its storage, and reading and writing it there."""

from fusegl.ir.dtypes import native
from fusegl.ir.graph import Node
from fusegl.ir.shape import broadcast_shape
from fusegl.ir.spec import Shaped
from fusegl.trace import recording, reinterpret
from fusegl.trace.layout import Layout
from fusegl.trace.recording import refuse
from fusegl.trace.storage import Storage


class Stored(Shaped):
    """The part of a `Tracer` that has its values. A write makes the storage hold another node."""

    _storage: Storage
    _view: Layout | None  # None for all of the storage
    _writable: bool
    _recording: recording.Recording
    _last_read: tuple[Node, Node] | None  # the base, and this view of it

    def _hold(self, memory: Storage, view: Layout | None = None, writable: bool = True) -> None:
        # In one go, as `__setattr__` is slow.
        vars(self).update(
            _storage=memory, _view=view, _writable=writable, _recording=recording.active(), _last_read=None
        )


def layout(array: Stored) -> Layout:
    return array._view or Layout.whole(array.shape)


def is_laid_out(array: Stored) -> bool:
    """Whether its `layout` is the one that NumPy's array has in memory."""
    return array._storage.contiguous


def is_reinterpreted(array: Stored) -> bool:
    """Whether it sees complex numbers as reals, or the other way round."""
    return reinterpret.differs(array.dtype, array._storage.dtype)


def storage_of(array: Stored) -> Storage:
    if array._recording is not recording.thread.recording:
        raise recording.escaped()
    return array._storage


def read(array: Stored) -> Node:
    node = storage_of(array).node
    _require_open(node, array)
    if array._view is not None:
        for shift in array._view.shifts:
            _require_open(shift.pick, array)
        if array._last_read is None or array._last_read[0] is not node:
            read_view = reinterpret.read if is_reinterpreted(array) else Layout.read
            array._last_read = node, read_view(array._view, node)
        node = array._last_read[1]
    return node


def _require_open(node: Node, array: Stored) -> None:
    if node.loop and not any(each.loop is node.loop for each in array._recording.loops):
        raise refuse(
            "A value from a loop's body is used after the loop, though the body is traced only once. "
            "Return it in the carry, or as the output of a scan."
        )


def write(array: Stored, node: Node) -> None:
    """Replaces all of the array's values, casting and broadcasting the new ones."""
    memory, shape = storage_of(array), array.shape
    if not array._writable:
        raise ValueError("assignment destination is read-only")
    if broadcast_shape(node.shape, shape) != shape:
        raise ValueError(f"could not broadcast input array from shape {node.shape} into shape {shape}")
    base = memory.node
    for each in (base, *(shift.pick for shift in layout(array).shifts)):
        _require_open(each, array)
    node = recording.cast(node, native(array.dtype), shape)
    for condition in array._recording.conditions:
        if memory.made < condition.began:
            node = recording.apply("where", condition.holds, node, read(array))
    write_view = reinterpret.write if is_reinterpreted(array) else Layout.write
    memory.replace(write_view(array._view, base, node) if array._view else node)
    array._last_read = memory.node, node
