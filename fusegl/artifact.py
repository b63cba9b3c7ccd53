"""What the compiler makes and the runtime runs, as plain data: shaders, buffers, bindings and steps.

A buffer is known by a number, which is that of the node whose values it holds.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]

# A shader's uniforms: `launch` holds the integers of a dispatch, and `numbers` the call's Python numbers.
LAUNCH_LOCATION, NUMBERS_LOCATION = 0, 256
# What a shader may have to tell the host, each in a variable of that name. The math library sets most.
FLAGS = ("hard_case", "loops_cut", "met_zero", "underflowed", "met_gain", "faded", "dwindled")
# The flags that call for tracking underflow, and the pairs that spoil a call. See fusion/underflow.py.
ALARMS = frozenset(["met_zero", "met_gain", "dwindled"])
SPOILERS = {"met_zero", "underflowed"}, {"met_gain", "underflowed"}, {"met_gain", "faded"}
GAIN = 2.0**24  # a larger factor takes a subnormal to where its loss shows
STATUS = (*FLAGS, "failed", "unfinished", "present")  # the words of a compute shader's status block
NO_FAILURE = (1 << 31) - 1  # in "failed", which holds the number of the first check to fail
PRESENT = 0x600D  # in "present": a shader's answer to a ping
# A kernel's own two buffers: for the carries of a loop that pauses, and for reads that share a block.
SAVED, PACKED = -2, -1


def mask(flags: Iterable[str]) -> int:
    """As the uniform `probing` holds them."""
    return sum(1 << FLAGS.index(flag) for flag in flags)


class Tensor(NamedTuple):
    buffer: int
    shape: Shape
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Check(NamedTuple):
    """An error that depends on the data. A fragment shader writes a bool to `buffer` to raise it."""

    buffer: int
    error: type[Exception]
    message: str


class UserCode(NamedTuple):
    """A user's GLSL in a shader of its own, so that a driver's line numbers lead back to it."""

    name: str
    defined_at: str
    body: str
    source: str
    vertex_source: str
    lines_before: int  # the body, in `source`
    aliases: dict[str, str]  # the user's name for each of ours


@dataclass(frozen=True, eq=False)
class Shader:
    key: str  # a digest that leaves out comments and names, so that such twins are compiled once
    source: str
    vertex_source: str = ""  # empty for a compute shader
    samplers: tuple[str, ...] = ()  # a fragment shader's, in the order of their units
    user_code: tuple[UserCode, ...] = ()


class Binding(NamedTuple):
    """The bytes of a buffer that one dispatch sees."""

    operand: int  # a position in `KernelStep.operands`
    offset: int
    size: int
    words: int  # in one fetch
    slide: int = 0  # the bytes by which it moves on with each iteration of the host's loop


class Copy(NamedTuple):
    """Bytes of an operand that go into the buffer `PACKED` before a dispatch."""

    operand: int
    start: int
    size: int
    offset: int


class Dispatch(NamedTuple):
    launch: tuple[int, ...]
    groups: int
    work: int  # roughly, in instructions
    blocks: tuple[Binding, ...]  # from 1 on, as block 0 is the status
    textures: tuple[Binding, ...]
    copies: tuple[Copy, ...]


class LiveAxis(NamedTuple):
    """How many tiles a call needs along an axis: `length * scale / side`, rounded up."""

    length: int | None  # a position among the call's numbers; None for 1
    scale: int
    side: int
    name: str  # in `launch`, if the shader takes the count


@dataclass(frozen=True, eq=False)
class Program:
    """What kernels of the same structure share."""

    shader: Shader
    # `shader` may leave out a rare case, such as a huge angle. This one runs once that is met.
    full_shader: Shader
    launch: tuple[str, ...]  # the names of the integers in the uniform
    iterations: dict[int, int]  # by position, those that count the host's loop of that depth
    has_status: bool  # it can fail, or ask to be run again


@dataclass(frozen=True, eq=False)
class ComputeProgram(Program):
    dispatches: tuple[Dispatch, ...]
    # A loop in the shader may need each dispatch made several times; 0 means until it reports its end.
    rounds: int
    saved_bytes: int  # that it keeps from one round to the next
    alignment: int  # to which a binding's slide is rounded down
    # For arrays whose lengths each call gives:
    lengths: dict[int, int]  # by their positions in `launch`, those among the call's numbers
    live: tuple[LiveAxis, ...]  # the dispatches are cut short after the product of these
    tiles_in_a_group: int


@dataclass(frozen=True, eq=False)
class FragmentProgram(Program):
    values: tuple[int, ...]  # of `launch`; 0 for those that the runtime fills in
    viewport: tuple[int, int]
    points: int  # how many a scatter draws; 0 for a rectangle
    # The flags that a pixel may raise. `full_shader` lets only those through that raise one in `probing`.
    probes: tuple[str, ...]
    # A large draw is made in bands of so many rows of pixels, or for a run, of so many texels.
    band: int
    band_work: int  # roughly, in instructions


class Base(NamedTuple):
    """The buffer whose contents a kernel changes."""

    buffer: int
    nbytes: int
    is_taken_over: bool  # else the kernel changes a copy
    is_carry: bool  # so it may be another carry's buffer too, or an argument's, and then needs a copy


@dataclass(frozen=True, eq=False)
class KernelStep:
    name: str
    program: Program
    reads: tuple[int, ...]
    writes: tuple[Tensor, ...]
    allocates: tuple[Tensor, ...]  # the writes, but for a stack that the loop around it provides
    bases: dict[int, Base]  # by the buffer that is written
    numbers: tuple[int | bytes, ...]  # each a position among the call's numbers, or a number's own bytes
    checks: range  # positions in `Artifact.checks`
    depth: int  # of the host's loops around it
    frees: tuple[int, ...]

    @property
    def operands(self) -> tuple[int, ...]:
        """The buffers that bindings refer to. `SAVED` and `PACKED` are their own positions."""
        return (*self.reads, *(each.buffer for each in self.writes), SAVED, PACKED)


class Routine(NamedTuple):
    """A function of the host's, with the arguments that follow its arrays."""

    name: str
    options: tuple[Any, ...]  # ints and strings, or a `LibraryCall`


class Layout(NamedTuple):
    """The array that a routine sees in a buffer. The strides and the offset are in bytes."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int
    lengths: tuple[tuple[int, int], ...]  # axes that a call cuts short, with positions among its numbers


@dataclass(frozen=True, eq=False)
class HostStep:
    name: str
    routine: Routine
    reads: tuple[Tensor, ...]
    write: Tensor
    layouts: tuple[Layout, ...]  # of the reads, and then of the write
    frees: tuple[int, ...]
    factors: tuple[int, ...]  # the positions of the reads that raise `met_gain` if they are huge
    is_link: bool  # whether its result does so if it is small


class Carry(NamedTuple):
    buffer: int
    first: int
    next: int


@dataclass(frozen=True, eq=False)
class LoopStep:
    """A loop whose steps the host runs at each iteration. A carry moves on as a buffer, with no copy."""

    depth: int
    trips: int | Tensor | None  # the most iterations, or where to read that before the first
    condition: Tensor | None  # a carry that says before each iteration whether to go on
    carries: tuple[Carry, ...]
    stacks: tuple[Tensor, ...]
    finals: dict[Tensor, int]  # each with its carry
    body: "tuple[Step, ...]"
    frees_first: tuple[int, ...]  # so that the first iteration can change a first value in place
    frees_each_iteration: tuple[int, ...]
    frees: tuple[int, ...]


Step = KernelStep | HostStep | LoopStep


class Output(NamedTuple):
    tensor: Tensor
    argument: int | None  # the position of the array whose new contents it is


@dataclass(frozen=True, eq=False)
class Artifact:
    inputs: dict[int, int]  # for each buffer, the position of its array among the call's
    lists: dict[int, int]  # or among its numbers, for an array that is made of the call's floats
    constants: dict[int, np.ndarray]
    # After these the status is read, and the call may fail or start again. They change no argument.
    checked_steps: tuple[Step, ...]
    final_steps: tuple[Step, ...]
    outputs: tuple[Output, ...]
    checks: tuple[Check, ...]
    tracked: frozenset[str]  # the alarms for which its shaders tell whether anything has underflowed
