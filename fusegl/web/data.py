"""An `Artifact` as JSON for `runner/steps.js`. Equal sections of shaders, and constants, are shared."""

import hashlib
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.artifact import Artifact, Check, FragmentProgram, KernelStep, LoopStep, Step, Tensor, mask
from fusegl.ir.dtypes import native
from fusegl.limits import TEXEL

Json = dict[str, Any]
VERSION = 1  # of the data and of the file of weights

_COMMENT = re.compile(r"//.*")
_SPACED = re.compile(r"(?: (?==))?(=|,) (?=\w)")  # the commonest spaces, which part nothing
_FOLDER = re.compile(rf"(?<=\n  at ).*?(?=[^{re.escape(os.sep)}]*:\d+(:|$))")


class Tables:
    """What all the artifacts of one module share."""

    def __init__(self) -> None:
        self.texts: dict[str, int] = {}
        self.weights = bytearray()
        self._starts: dict[bytes, int] = {}

    def shader(self, source: str) -> list[int]:
        """Without comments, which quote the user's source."""
        code = _SPACED.sub(r"\1", _COMMENT.sub("", source))
        sections = ([line.strip() for line in each.splitlines()] for each in code.split("\n\n"))
        texts = filter(None, ("\n".join(filter(None, lines)) for lines in sections))
        return [self.texts.setdefault(text, len(self.texts)) for text in texts]

    def constant(self, values: Any) -> list[int]:
        """The start and the size of its bytes."""
        array = np.asarray(values)
        content = array.astype(native(array.dtype)).tobytes()
        if (digest := hashlib.sha256(content).digest()) not in self._starts:
            self._starts[digest] = len(self.weights)
            self.weights += content + bytes(-len(content) % TEXEL)
        return [self._starts[digest], len(content)]


def artifact_data(
    artifact: Artifact, tables: Tables, captured: dict[int, Any], number: Callable[[int], Json]
) -> Json:
    """`captured` are the arrays that aren't arguments, by their positions. `number` is as `Numbers.of`."""
    programs: dict[Any, int] = {}
    targets: dict[Any, int] = {}

    def step_data(step: Step) -> Json:
        if isinstance(step, LoopStep):
            return _loop(step) | {"body": list(map(step_data, step.body))}
        assert isinstance(step, KernelStep)
        targets[step.program] = len(step.writes)
        return _kernel(step, artifact, number) | {"program": programs.setdefault(step.program, len(programs))}

    steps = list(map(step_data, (*artifact.checked_steps, *artifact.final_steps)))
    fixed = {
        buffer: captured[position] for buffer, position in artifact.inputs.items() if position in captured
    }
    return {
        "programs": [_program(program, tables) | {"targets": targets[program]} for program in programs],
        "inputs": [pair for pair in artifact.inputs.items() if pair[0] not in fixed],
        "lists": [[buffer, number(position)] for buffer, position in artifact.lists.items()],
        "constants": [
            [buffer, *tables.constant(each)] for buffer, each in (artifact.constants | fixed).items()
        ],
        "steps": steps,
        "outputs": [output.tensor.buffer for output in artifact.outputs],
    }


def _program(program: FragmentProgram, tables: Tables) -> Json:
    shader = program.full_shader
    names = {name: position for position, name in enumerate(program.launch)}
    return {
        "fragment": tables.shader(shader.source),
        "vertex": tables.shader(shader.vertex_source),
        "samplers": shader.samplers,
        "launch": program.values,
        "at": {name: names[name] for name in ("first_tile", "end_tile", "ping", "probing") if name in names},
        "iterations": list(program.iterations.items()),
        "viewport": program.viewport,
        "points": program.points,
        "band": program.band,
        "work": program.band_work,
        "probes": mask(program.probes),
    }


def _sized(tensor: Tensor) -> list[int]:
    return [tensor.buffer, tensor.nbytes]


def _kernel(step: KernelStep, artifact: Artifact, number: Callable[[int], Json]) -> Json:
    def uniform(value: int | bytes) -> Any:
        if isinstance(value, bytes):
            return np.frombuffer(value.ljust(8, b"\0"), np.uint32).tolist()
        return number(value)

    base = next(iter(step.bases.values()), None)
    return {
        "reads": step.reads,
        "writes": [tensor.buffer for tensor in step.writes],
        "allocates": list(map(_sized, step.allocates)),
        "base": base and [base.buffer, base.is_taken_over, step.writes[0].dtype.itemsize // 4],
        "numbers": list(map(uniform, step.numbers)),
        "checks": [[artifact.checks[each].buffer, _message(artifact.checks[each])] for each in step.checks],
        "frees": step.frees,
    }


def _message(check: Check) -> str:
    """A page's visitors needn't learn its author's folders."""
    message = _FOLDER.sub("", check.message)
    if check.error.__name__ == "Doubt":
        return "LinAlgError: a matrix is singular, nearly so, or not finite" + "".join(
            message.partition("\n")[1:]
        )
    if check.error.__name__ == "Underflow":
        return "an underflow may have changed the result: scale the data, or export with flush_to_zero"
    return f"{check.error.__name__}: {message}"


def _loop(step: LoopStep) -> Json:
    is_read = isinstance(step.trips, Tensor)
    return {
        "depth": step.depth,
        "trips": None if is_read else step.trips,
        "count": step.trips.buffer if isinstance(step.trips, Tensor) else None,
        "condition": step.condition and step.condition.buffer,
        "carries": step.carries,
        "stacks": list(map(_sized, step.stacks)),
        "finals": [[final.buffer, carry] for final, carry in step.finals.items()],
        "freesFirst": step.frees_first,
        "freesEach": step.frees_each_iteration,
        "frees": step.frees,
    }
