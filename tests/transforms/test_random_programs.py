"""Random programs under random nests of transformations, each checked against the function inside it."""

import numpy as np
import pytest

import fusegl
from fusegl.live.whole.rolling import choices
from fusegl.transforms import checkpoints
from tests.transforms.helpers import (
    as_shaders,
    assert_close,
    check_derivatives,
    check_vmap,
    interpreted,
    plainly,
    random_like,
    tolerance_of,
)
from tests.transforms.random_programs import Program


def forward(function, args, program):
    directions = random_like(args, 4)
    return (lambda *args: fusegl.jvp(function, args, directions)[1]), args


def backward(function, args, program):
    weights = random_like(plainly(interpreted(function), *args), 5)

    def loss(*args):
        return sum((each * weight).sum() for each, weight in zip(function(*args), weights, strict=True))

    return fusegl.grad(loss, (0, 1, 2)), args


def batched(function, args, program):
    axes = [program.pick(0, -1), program.pick(0, -1, None), program.pick(0, 1, None)]
    pairs = zip(args, axes, strict=True)
    args = tuple(x if axis is None else np.stack([x, np.sin(x * 3)], axis) for x, axis in pairs)
    return fusegl.vmap(function, axes), args


def nests(seed, folder, monkeypatch, depth):
    """A program with its arguments, and then the same under one transformation after another."""
    monkeypatch.setattr(choices, "LONG", 4)
    if seed % 2:
        monkeypatch.setattr(checkpoints, "BUDGET", 1)
        monkeypatch.setattr(checkpoints, "_MOST_SLOTS", 2)
    program = Program(seed)
    print(program.source)
    found = [(program.compiled(folder / f"program_{seed}.py"), program.arguments())]
    for _ in range(depth):
        found.append(program.pick(forward, backward, backward, batched)(*found[-1], program))
    return found


def check(seed, folder, monkeypatch, depth):
    for level, (function, args) in enumerate(nests(seed, folder, monkeypatch, depth)):
        plain = interpreted(function) if level else function
        check_derivatives(function, *args, order=1, plain=plain)
        check_vmap(function, *args, plain=plain)


def seeds(first, quick, slow):
    marks = [[]] * quick + [pytest.mark.slow] * slow
    return [pytest.param(seed, marks=mark) for seed, mark in enumerate(marks, first)]


@pytest.mark.parametrize("seed", seeds(0, 8, 72))
def test_one_transformation(seed, tmp_path, monkeypatch):
    check(seed, tmp_path, monkeypatch, depth=0)


@pytest.mark.parametrize("seed", seeds(1001, 2, 3))
def test_three_in_any_order(seed, tmp_path, monkeypatch):
    check(seed, tmp_path, monkeypatch, depth=2)


@pytest.mark.underflows
@pytest.mark.parametrize("seed", seeds(2001, 2, 3))
def test_shaders_compute_them(seed, tmp_path, monkeypatch):
    function, args = nests(seed, tmp_path, monkeypatch, depth=1)[-1]
    got, want = (plainly(run(function), *args) for run in (as_shaders, interpreted))
    assert_close(got, want, tolerance_of(as_shaders))
