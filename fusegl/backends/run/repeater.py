"""Runs a loop of kernels. A carry moves from one pass to the next as a buffer, with no copy."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from fusegl.backends.device import Device
from fusegl.backends.run.call import Call, Runner
from fusegl.codegen.lifetimes import Lifetime
from fusegl.fusion.group import Repeat
from fusegl.ir.graph import Node, depth


class Repeater:
    def __init__(self, repeat: Repeat, lifetime: Lifetime, body: Sequence[Runner], device: Device) -> None:
        self._repeat, self._body, self._memory = repeat, body, device._memory
        self._carries = [carry.id for carry in repeat.nexts]
        self._nexts = [value.id for value in repeat.nexts.values()]
        made = (
            node for node in repeat.nexts.values() if node.loop is repeat.loop and node not in repeat.nexts
        )
        self._made = [node.id for node in dict.fromkeys(made)]
        # A first value is let go at once, so that the first pass can change it in place.
        lasting = {*repeat.invariants, *repeat.writes}
        self._early = [node.id for node in lifetime.frees if node not in lasting]
        self._late = [node.id for node in lifetime.frees if node in lasting]

    def run(self, call: Call) -> None:
        repeat, leases, passes = self._repeat, call.leases, call.passes
        going = repeat.control if repeat.control in repeat.nexts else None
        trips = self._read(call, repeat.control) if repeat.control and not going else repeat.loop.trips
        for carry in repeat.nexts:
            leases[carry.id] = leases[carry.args[0].id]
        for key in self._early:
            del leases[key]
        for stack in repeat.stacks:
            leases[stack.id] = self._memory.allocate(stack.nbytes)
        level = depth(repeat.loop)
        for passes[level] in count() if trips is None else range(trips):
            if going and not self._read(call, going):
                break
            for step in self._body:
                step.run(call)
            leases.update(zip(self._carries, [leases[key] for key in self._nexts], strict=False))
            for key in self._made:
                del leases[key]
        for final, carry in repeat.finals.items():
            leases[final.id] = leases[carry.id]
        for key in self._carries:
            del leases[key]
        for key in self._late:
            del leases[key]
        for final in repeat.finals:
            if final.id in leases and call.is_shared(leases[final.id]):
                leases[final.id] = self._memory.copy(leases[final.id], final.nbytes)

    def _read(self, call: Call, node: Node) -> Any:
        call.is_unfinished()  # after a failure the value means nothing, and the loop might never end
        return self._memory.read(call.leases[node.id], (), node.dtype).item()
