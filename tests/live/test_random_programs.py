"""Random programs, with breaks, aliases, state and exceptions anywhere, do what they do undecorated.

All arrays are square, and all arithmetic is exact, so that no decision depends on rounding.
"""

import itertools
import re
import textwrap

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

from fusegl.api.stretches import Stretches
from tests.live.helpers import assert_alike, jit_everything, jit_ordinarily

pytestmark = pytest.mark.filterwarnings("default")

PRELUDE = """
import numpy as np

class Box:
    def __init__(self, w):
        self.w, self.t = w, 0

    @property
    def twice(self):
        return self.w + self.w

    def step(self, x):
        self.w -= x
        self.t += 1
        return self.w

    def __getitem__(self, i):
        return self.w[i, i]

    def __enter__(self):
        self.w += 1
        return self.w.T

    def __exit__(self, kind, error, traceback):
        log.append(self.w[0, 1])
        return kind is KeyError

def bump(x, by=1):
    x[1:] += by
    return x

def rows(x):
    for i in range(2):
        x += 1
        yield x[i].copy()

exec("def peek(): return TABLE.tobytes()[:16], box.w[1, 1]")  # it has no source
"""
HEAD = "def program(a, b, c, seen):\n    global G, TABLE\n    d = a + b\n"
# `<word>` stands for one of that word's choices. The first of each leads to an end.
GRAMMAR = {
    "name": ["a", "b", "c", "d"],
    "place": ["<name>", "<name>", "<name>", "TABLE", "G", "box.w", "seen[0]"],
    "view": ["<place>", "<place>", "<place>.T", "<place>[::-1]", "<place>[:, ::-1].T", "<place>[...]"],
    "number": ["1", "2", "3", "box.t", "len(log)", "<view>[1, 2]", "<array>.max()"],
    "test": [
        "<view>[0, 1] > 2",
        "(<array> > 3).any()",
        "not <array>[2, 2]",
        "0 < <array>.min() < 4",
        "(<array> > 3)[1, 1:2]",
    ],
    "array": [
        *("<view>", "(<array> + <array>)", "(<view> - <view>)", "(<array> * 2)", "(-<array>)"),
        *("(<array> + <number>)", "(<view> - <view>[1])", "np.maximum(<array>, <view>)", "abs(<array>)"),
        *("np.where(<view> > 2, <array>, <view>)", "np.roll(<array>, 1, 0)", "<array>.copy()", "box.twice"),
        *("(<view> - <array>.max(axis=1, keepdims=True))", "<array>.ravel().reshape(a.shape)"),
        *("np.asarray(<array>)", "np.ascontiguousarray(<view>)", "np.sort(<array>)", "<array>[ORDER]"),
        *("bump(<array>)", "box.step(<array>)", "(lambda x: x + <view>)(<array>)", "np.clip(<array>, -9, 9)"),
        *("sum(x + 1 for x in (<array>, <view>))", "[x - <view> for x in (a, <array>)][1]"),
        *("(<array> if <test> else <array>)", "np.stack([<array>, <view>])[1]", "np.zeros_like(<array>)"),
    ],
    "look": [
        *("<array>", "<array>[0].tolist()", "float(<array>[1, 0])", "f'{<array>[:2, :2]}'", "peek()"),
        *("np.unique(<array>)", "<view>[<array> > 2]", "list(rows(<view>))", "box[1]", "3 in <array>"),
        *("[int(x) for x in <array>[0, :3]]", "{i: <array>[i] for i in range(2)}", "max(<array>[0, :4])"),
        *("list(map(np.max, (x + 1 for x in (<view>, <array>))))", "[*<array>[1, :3]]", "<array>.flat[5]"),
        *("np.shares_memory(<view>, <view>)", "bytes(memoryview(<array>))[:32]", "<array>.strides"),
    ],
    "simple": [
        *("<place> = <array>", "<name> = <array>", "<name> = <view>", "<name>, <name> = <array>, <view>"),
        *("<place> += <array>", "<place> -= <view>", "<view>[1:] = <view>[:-1]", "<view>[0, 1] = <number>"),
        *("<view>[:, 1:] += <array>[:, :-1]", "<view>[::2] = <number>", "<view>[<view> > 3] = 0"),
        *("<view>[ORDER] = <array>", "np.add(<array>, <view>, out=<view>)", "np.copyto(<view>, <array>)"),
        *("<view>.fill(2)", "<view>.sort()", "<view>[1] = <array>[:, 2]", "bump(<view>, <number>)"),
        *("<place>[:] = <array>", "<place>[1] = <name>[2]", "<place>[1:] = <place>[:-1]", "<place> += 1"),
        *("np.place(<view>, np.eye(len(a)), [5, 6])", "np.fill_diagonal(<view>, range(len(a)))"),
        *("log.append(<look>)", "log.append(<look>)", "log.append(<look>)", "print(<array>[0, :2])"),
    ],
    "fault": [
        *("raise KeyError(<array>[0, 0])", "assert <test>, <array>[0, :2]", "<array> + <view>[1:]"),
        *("<array>[ORDER + 1]", "<view>[ORDER + 1] = <array>", "1 // int(<array>[0, 0] > 2)"),
        *("<array>.reshape(-1, 1, 7)", "np.broadcast_to(<array>, a.shape)[0] = 1", "bool(<array>)"),
    ],
    "compound": [
        "if <test>:\n<block>\nelse:\n<block>",
        "for _ in range(2):\n<block>",
        "for row in <array>[:2]:\n    log.append(row + 1)\n<block>",
        "for x, y in zip(<view>[0, :2], <array>):\n    log.append(y - x)\n<block>",
        "for x in a[0, :3]:\n    log.append(x)\n<block>\n    a += 1",
        "for x in (<view> + i for i in range(2)):\n<block>\n    log.append(x)",
        "for x in rows(<view>):\n    log.append(x)\n<block>\n    if <test>: break",
        "try:\n<block>\n    <fault>\nexcept Exception as error:\n    log.append(repr(error))\n<block>",
        "try:\n<block>\n    if <test>: <fault>\nfinally:\n<block>",
        "with box as <name>:\n<block>\n    if <test>: raise KeyError",
        "if <test>: return <array>",
    ],
    "statement": ["<simple>", "<simple>", "<simple>", "<compound>"],
}
RECURSIVE = {"array": 3, "statement": 2, "number": 3, "test": 3}  # the depths at which they have to end


def expanded(word, random, depth=0):
    if word == "block":
        statements = [expanded("statement", random, depth + 1) for _ in range(random.randint(1, 3))]
        return textwrap.indent("\n".join(statements), "    ")
    choices = GRAMMAR[word]
    text = choices[0] if depth >= RECURSIVE.get(word, 99) else random.choice(choices)
    depth += word == "array"
    return re.sub(r"<(\w+)>", lambda match: expanded(match[1], random, depth), text)


def source(random):
    body = [expanded("block", random, depth=-1) for _ in range(3)]
    return PRELUDE + HEAD + "\n".join(body) + f"\n    return a, b, c, d, {expanded('array', random)}\n"


ARGUMENTS = [
    lambda x, y, z, table: (x, y, z),
    lambda x, y, z, table: (x, x, y),
    lambda x, y, z, table: (x, x.T, np.asfortranarray(y)),
    lambda x, y, z, table: (x, table, table[::-1]),
    lambda x, y, z, table: (*(lambda both: (both[1 : len(x) + 1], both[: len(x)]))(np.vstack([x, y])), z),
]


def outcome(path, decorate, side, dtype, arguments, capsys):
    """All that can be seen of two calls. The second finds the first's plans and state."""
    x, y, z, table, w, g, v = map(
        np.copy, np.random.default_rng(0).integers(0, 7, (7, side, side)).astype(dtype)
    )
    state = {"__name__": path.stem}
    exec(compile(path.read_text(), path, "exec"), state)
    state.update(TABLE=table, G=g, ORDER=np.arange(side)[::-1], log=[], box=state["Box"](w))
    args, function, results = (*arguments(x, y, z, table), [v]), decorate(state["program"]), []
    for _ in range(2):
        try:
            results.append(function(*args))
        except (KeyError, AssertionError, ValueError, IndexError, ZeroDivisionError) as error:
            results.append(repr(error))
    return (
        results,
        args,
        table,
        w,
        g,
        v,
        state["G"],
        vars(state["box"]),
        state["log"],
        capsys.readouterr().out,
    )


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


# Shaders take long to compile, so many more programs have their stretches run by the host.
@pytest.mark.parametrize(
    ("how", "examples"),
    [
        *(("on shaders", 8), ("on the host", 60)),
        *(slow("on shaders", 50), slow("on the host", 400), slow("ordinarily", 30)),
    ],
)
def test_random_programs(how, examples, tmp_path, monkeypatch, capsys, plans_run, shaders_pay):
    jit, side = (jit_ordinarily, 384) if how == "ordinarily" else (jit_everything, 4)
    numbers, left_to_host = itertools.count(), []
    if how == "on the host":
        monkeypatch.setattr(Stretches, "run", lambda *args: left_to_host.append(None))

    @settings(
        derandomize=True,
        max_examples=examples,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True))
    def check(random):
        dtype, arguments = random.choice([np.int32, np.float32]), random.choice(ARGUMENTS)
        path = tmp_path / f"program_{next(numbers)}.py"
        path.write_text(source(random))
        note(path.read_text())
        want = outcome(path, lambda function: function, side, dtype, arguments, capsys)
        assert_alike(outcome(path, jit, side, dtype, arguments, capsys), want, tolerance=0)

    check()
    assert len(left_to_host if how == "on the host" else plans_run) >= examples
