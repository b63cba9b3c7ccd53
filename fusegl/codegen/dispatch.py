"""Covers a kernel with as many dispatches as the device's binding sizes and work group count demand."""

from collections.abc import Iterator
from dataclasses import dataclass

from fusegl.artifact import PACKED, SAVED, Binding, Copy, Dispatch
from fusegl.codegen.bounds import too_large
from fusegl.codegen.loads import Reader
from fusegl.codegen.lower import Lowered
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.stores import Writer
from fusegl.codegen.tiles import TILE, Tiles
from fusegl.fusion.group import Group
from fusegl.ir.graph import Node
from fusegl.ir.index import Index
from fusegl.limits import SLACK, TEXEL, Limits


@dataclass
class _Array:
    node: Node
    access: Reader | Writer
    room: int  # the most bytes in one binding
    alignment: int
    slide: int = 0  # a large stack is bound from the row of the iteration on

    def window(self, tiles: Tiles, first: int, count: int) -> range:
        """The bytes that these tiles touch; all of them, if they fit."""
        nbytes = self.slide + self.alignment if self.slide else self.node.nbytes
        if nbytes + SLACK <= self.room:
            return range(nbytes + SLACK)
        values = {TILE: Index.variable(TILE, count) + first}
        values |= {name: definition.substitute(values) for name, definition in tiles.definitions.items()}
        offsets = [offset.substitute(values) for offset in self.access.offsets]
        low = min(max(0, min(offset.low for offset in offsets)), nbytes - 1)
        high = max(low, min(nbytes + SLACK - 3 * TEXEL, max(offset.high for offset in offsets)))
        return range(low - low % self.alignment, high + 3 * TEXEL - high % TEXEL)


def dispatches(
    group: Group, lowered: Lowered, schedule: Schedule, launch: tuple[str, ...], limits: Limits
) -> Iterator[Dispatch]:
    alignment = schedule.alignment
    writes = [
        _Array(node, writer, limits.block_bytes, alignment, lowered.results.slides[node])
        for node, writer in lowered.results.writers.items()
    ]
    reads = [
        _Array(node, reader, _room(node, lowered, limits), alignment)
        for node, reader in lowered.readers.items()
    ]
    # A scatter may write anywhere, so it runs once for each part of its array.
    scatters = group.combine is not None
    per_group = schedule.tiles_in_a_group
    saved = saved_bytes(lowered, schedule)
    first, total = 0, lowered.tiles.count
    room_to_save = limits.block_bytes // (4 * lowered.saved.words) if lowered.saved else total
    while first < total:
        most = min(total - first, limits.groups * per_group, schedule.most_tiles, room_to_save)
        count, windows = _longest(reads if scatters else reads + writes, lowered.tiles, first, most)
        packed = _offsets(reads, windows, lowered.packed)
        for target in _parts(writes[0]) if scatters else [None]:
            known = {
                "first_tile": first,
                "end_tile": first + count,
                "count": group.size,
                "fuel": schedule.fuel,
            }
            if target:
                size, node = writes[0].node.dtype.itemsize, writes[0].node
                known["window_start"] = target.start // size
                known["window_end"] = min(node.size, target.stop // size)
            bindings: list[Binding] = []
            for array, window in zip(reads + writes, [*windows, target] if target else windows, strict=True):
                access, offset = array.access, packed.get(len(bindings), 0)
                known[f"{access.name}_start"] = access.start + (offset - window.start) // access.unit
                known[f"{access.name}_size"] = array.node.size
                bindings.append(
                    Binding(len(bindings), window.start, len(window), access.unit // 4, array.slide)
                )
            blocks, textures, copies = _bound(bindings, len(reads), packed, saved, limits)
            values = tuple(known.get(name, 0) for name in launch)  # the runtime fills in the others
            yield Dispatch(values, -(-count // per_group), count * schedule.work, blocks, textures, copies)
        first += count


def saved_bytes(lowered: Lowered, schedule: Schedule) -> int:
    tiles = 1 if schedule.rounds == 1 else min(lowered.tiles.count, schedule.most_tiles)
    return 4 * lowered.saved.words * tiles if lowered.saved else 0


def _bound(
    bindings: list[Binding], read_count: int, packed: dict[int, int], saved: int, limits: Limits
) -> tuple[tuple[Binding, ...], tuple[Binding, ...], tuple[Copy, ...]]:
    """The blocks, the textures and the copies, in the order that compute.py declares them."""
    reads = [each for each in bindings[:read_count] if each.operand not in packed]
    blocks = bindings[read_count:]
    copies = [Copy(i, bindings[i].offset, bindings[i].size, offset) for i, offset in packed.items()]
    if copies:
        reads.append(Binding(PACKED, 0, copies[-1].offset + copies[-1].size + TEXEL, 4))
    if not limits.texture_reads:
        blocks, reads = blocks + reads, []
    if saved:
        blocks.append(Binding(SAVED, 0, saved, 1))
    return tuple(blocks), tuple(reads), tuple(copies)


def _room(node: Node, lowered: Lowered, limits: Limits) -> int:
    if limits.texture_reads:
        return limits.texels * lowered.readers[node].unit
    if node in lowered.packed:
        return limits.block_bytes // len(lowered.packed) - TEXEL
    return limits.block_bytes


def _offsets(reads: list[_Array], windows: list[range], packed: list[Node]) -> dict[int, int]:
    offsets, end = {}, 0
    for position, (array, window) in enumerate(zip(reads, windows, strict=False)):
        if array.node in packed:
            offsets[position] = end
            end += -(-len(window) // TEXEL) * TEXEL
    return offsets


def _longest(arrays: list[_Array], tiles: Tiles, first: int, count: int) -> tuple[int, list[range]]:
    while True:
        windows = [array.window(tiles, first, count) for array in arrays]
        over = [array for array, window in zip(arrays, windows, strict=True) if len(window) > array.room]
        if not over:
            return count, windows
        if count == 1:
            raise too_large(over[0].node, over[0].room, "that a shader can reach at once")
        count //= 2


def _parts(array: _Array) -> list[range]:
    step, end = array.room - array.room % array.alignment, array.node.nbytes
    return [range(start, min(start + step, end + SLACK)) for start in range(0, end, step)]
