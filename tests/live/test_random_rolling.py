"""Random Python programs with loops give the same rolled, unrolled and in NumPy."""

import random
import runpy
from contextlib import contextmanager

import numpy as np
import pytest

import fusegl
from fusegl.live.whole.rolling import choices
from tests.live.interpreted import assert_same_effects, interpreted, rolled_loops, traced

N = 8
VECTORS, SCALARS = "abcd", "st"
START = """def program(a, b, m, x):
    c, d = a + b, {d}
    s, t, k, f = a[0], {t}, 1, 0.5
    xs, rows, box = [b[1], b[2]], [a * 2], {{"v": b + 1, "s": a[3]}}
"""
RESULTS = [
    *"abcdstkf",
    "xs",
    "np.array(xs)",
    "rows",
    "np.stack(rows)",
    "box",
    "xs[-1]",
    "rows[-2:]",
    "rows[-1]",
]


class Program:
    """All but `f` and `x` are ints, so that every branch goes the same way everywhere."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.indices, self.depth, self.branches = [], [], 1, 0
        self.has_branched = False
        for _ in range(self.pick(1, 1, 2)):
            self.loop()
            self.block(self.pick(0, 0, 1, 2), nests=False)
        self.say(f"return {', '.join(self.random.sample(RESULTS, 6))}")
        start = START.format(d=self.pick("b * 3", "b * 3", "a", "m[2]"), t=self.pick("b[0]", "b[0]", "0"))
        self.source = f"import numpy as np\n\n\n{start}{''.join(self.lines)}"

    def pick(self, *options):
        return self.random.choice(options)

    def fill(self, *templates):
        """Each capital stands for a new random part, but I and J for the same index throughout."""
        parts = {"V": lambda: self.pick(*VECTORS), "S": lambda: self.pick(*SCALARS), "P": self.position}
        parts |= {"A": self.vector, "E": self.scalar}
        same = {name: self.pick(*self.indices or ["3"]) for name in "IJ"}
        return "".join(parts[c]() if c in parts else same.get(c, c) for c in self.pick(*templates))

    def position(self):
        return self.fill(
            "I", "I", "I", "I - 1", "I - 2", "7 - I", "-1", "2", "(I + 1) % 8", "I // 2", "k % 8"
        )

    def scalar(self):
        return self.fill("S", "V[P]", "V[P]", "V[P]", "m[P, P]", "V.sum()", "xs[-1]", "xs[-2]", "box['s']")

    def vector(self):
        return self.fill("V", "V", "V", "V[::-1]", "m[P]", "m[:, P]", "rows[-1]", "box['v']", "V * I")

    def say(self, line):
        self.lines.append(f"{'    ' * self.depth}{line}\n")

    @contextmanager
    def under(self, header):
        self.say(header)
        self.depth += 1
        yield
        self.depth -= 1

    def block(self, count, nests=True):
        for _ in range(count):
            kinds = [self.write] * 5 + [self.number] * 3
            if not self.branches:
                kinds += [self.rebind] * 3 + [self.append] * 2 + [self.alias, self.span]
            if nests and self.depth < 4:
                kinds += [self.index_test, self.data_test] + [self.loop] * 2 * (len(self.indices) < 2)
            self.pick(*kinds)()

    def loop(self):
        index = "ij"[len(self.indices)]
        headers = ["range(8)", "range(1, 8)", "range(2, 8)", "range(7, 0, -1)", "range(0, 8, 2)"]
        headers += ["reversed(range(7))"] + ["range(i)", "range(i + 1, 8)"] * 2 * len(self.indices)
        headers = [f"for {index} in {each}:" for each in headers]
        headers += [f"for {index}, {each}:" for each in ("S in enumerate(V)", "V in enumerate(m)")]
        with self.under(self.fill(*headers)):
            self.indices.append(index)
            self.block(self.pick(1, 2, 2, 3, 4))
            self.indices.pop()

    def write(self):
        lines = ["V[P] = (E + E) % 97"] * 3 + ["m[P, P] = (E - E) % 97", "V[P] += I", "V += I", "V[P] = k"]
        lines += ["m[P] = (A + A) % 97", "m[:, P] = (A + E) % 97", "V[1:] = V[:-1] + 1", "V[:] = A % 89"]
        self.say(self.fill(*lines, "x[P] = 0.5 * x[P] + f", "V[P], V[P] = E, E", "box['v'][P] = E"))

    def number(self):
        lines = ["S = (E + E) % 97", "S = E", "S += V[P]", "k += 2", "k = (k * 3 + I) % 11", "k = I"]
        self.say(self.fill(*lines, "f += 0.25", "f = f / 2 + I", "s, t = t, s", "box['s'] = (E + I) % 97"))

    def rebind(self):
        lines = ["V = (A + A) % 97", "V = (A + E) % 97", "box['v'] = A + 1", "V = V.copy()"]
        self.say(
            self.fill(*lines, "a, b = b, a", "b, c = c, b", "a, b, c = b, c, a", "c, d = d, (c + d) % 97")
        )

    def alias(self):
        self.say(self.fill("V = V", "V = V[::-1]", "V = m[P]", "box['v'] = V", "c, box['v'] = box['v'], c"))

    def append(self):
        lines = ["xs.append(E)", "xs.append((E + E) % 97)", "rows.append(A % 97)", "rows.append(V.copy())"]
        self.say(self.fill(*lines, *lines, "rows.append(V)"))

    def span(self):
        lines = ["S = V[:I].sum()", "S = m[P, :I] @ V[:I] % 97", "V[I + 1 :] += 1", "V[:I] = V[:I] + E % 5"]
        self.say(
            self.fill(*lines, "m[I:, P] = V[I:] % 7", "S = V[J:I].sum()", "V[I:] = E", "V[:I] -= V[:I] % 3")
        )

    def index_test(self):
        test = self.fill(
            "I == 0", "I > 2", "I % 2 == 0", "I % 3", "I == 7", "I != J", "I < 2 or J > 5", "k > 4"
        )
        if self.indices and self.random.random() < 0.25:
            self.say(f"if {test}: continue")
        else:
            self.sides(test)

    def data_test(self):
        self.has_branched = True
        lines = ["S = max(E, E)", "S = E if E > E else E", "V[P] = min(E, 40)", "S = max(S, 30)"]
        if self.random.random() < 0.4:
            self.say(self.fill(*lines))
            return
        self.branches += 1
        self.sides(self.fill("E > E", "E % 2", "E > 20 and I > 1", "not E < E or E == 3"))
        self.branches -= 1

    def sides(self, test):
        for header in (f"if {test}:", "else:")[: self.pick(1, 2)]:
            with self.under(header):
                self.block(self.pick(1, 1, 2))

    def compiled(self, path):
        path.write_text(self.source)  # the hooks need it
        return runpy.run_path(str(path))["program"]

    def arguments(self, rng):
        return rng.integers(0, 50, N), rng.integers(0, 50, N), rng.integers(0, 50, (N, N)), rng.random(N)


class Recurrence(Program):
    """Only writes of elements and short rows near the index, as become scans and tables."""

    def arguments(self, rng):
        size, dtype = rng.choice([11, 70]), rng.choice(["i8", "i4", "i2", "f4"])
        a, b, m = (
            rng.integers(0, 50, shape).astype(dtype) for shape in (size, size, (size, rng.choice([11, 13])))
        )
        return a, b, m, rng.random(N)

    def block(self, count, nests=True):
        for _ in range(count):
            kinds = [self.write] * 8 + [self.loop] * 2 * (len(self.indices) == 1)
            self.pick(*kinds, *[self.data_test] * (nests and self.depth < 3))()

    def loop(self):
        index = "ij"[len(self.indices)]
        ranges = ["2, 9", "8, 1, -1", "2, 9, 2", "3, 8"] + ["2, i", "i, 9"] * len(self.indices)
        with self.under(f"for {index} in range({self.pick(*ranges)}):"):
            self.indices.append(index)
            self.block(self.pick(1, 1, 2, 3))
            self.indices.pop()

    def position(self):
        return self.fill(
            *["I", "I", "I", "I - 1", "I - 1", "I - 2", "I + 1", "I + 2"] * 2, "9 - I", "2", "-I"
        )

    def scalar(self):
        return self.fill("S", "a[P]", "a[P]", "V[P]", "m[P, P]", "m[P, 1]")

    def vector(self):
        return self.fill(
            "m[P, :3]", "m[P, 1:4]", "m[P, 4:1:-1]", "m[P, 0:6:2]", "m[:3, P]", "a[I - 1 : I + 2]"
        )

    def write(self):
        lines = ["a[I] = (E + E) % 97", "V[P] = (E - E) % 97", "m[P, P] = (E + E) % 97", "S = (E + E) % 97"]
        lines += ["A = (A.copy() + A) % 97", "m[I] = (m[P] + E) % 97", "m[:, I] = (m[:, P] + E) % 97"]
        self.say(self.fill(*lines, "m[I, 1] = E", "a[np.int32(E) % 11] += 1", "V[P], V[P] = E, E"))


def check(kind, seed, folder, in_shaders):
    """Returns whether a loop was rolled."""
    program = kind(seed)
    args = program.arguments(np.random.default_rng(seed))
    function = program.compiled(folder / f"program_{seed}.py")
    print(program.source)
    try:
        trace = traced(function, args)
    except fusegl.TraceError:
        assert program.has_branched
        return False
    runs = [interpreted(trace, function), interpreted(trace, function, optimized=True)]
    if not program.has_branched:
        runs.append(interpreted(traced(function, args, rolls=False), function))
    if in_shaders:
        runs.append(fusegl.jit(function))
    for run in runs:
        assert_same_effects(run, function, args, sharing=not trace.doubt)
    return bool(rolled_loops(trace.graph))


@pytest.fixture(autouse=True)
def short_loops_roll(monkeypatch):
    monkeypatch.setattr(choices, "LONG", 4)


@pytest.mark.parametrize("kind", [Program, Recurrence])
@pytest.mark.parametrize("seeds", [range(16), pytest.param(range(16, 166), marks=pytest.mark.slow)])
def test_random_programs(kind, seeds, tmp_path):
    rolled = [check(kind, seed, tmp_path, in_shaders=seed % 8 == 0) for seed in seeds]
    assert sum(rolled) > len(rolled) / 2
