"""A derivative that is lost in a cache, a file or a text is an error, and never a wrong number."""

import array
import csv
import functools
import hashlib
import io
import json
import logging
import math
import os
import pickle
import sqlite3
import struct
import subprocess
import sys
import tomllib
from collections import OrderedDict, defaultdict
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.linalg
import scipy.stats
from matplotlib.figure import Figure
from PIL import Image

from fusegl import TraceError, grad, jvp, vmap
from tests.transforms.helpers import assert_close, normal

pytestmark = [pytest.mark.filterwarnings("default"), pytest.mark.underflows]

X, V = normal(4), normal(4, seed=1)
HERE = r"test_lost.py:\d+"


@pytest.fixture(autouse=True)
def ordinary_defaults(monkeypatch, tmp_path):
    monkeypatch.delenv("FUSEGL_STRICT")
    monkeypatch.chdir(tmp_path)


def costly(x):
    return np.sin(x).sum()


def require_refusal(function):
    with pytest.raises(TraceError, match=HERE):
        grad(function)(X)
    with pytest.raises(TraceError, match=HERE):
        jvp(function, (X,), (V,))


KEYS = {
    "bytes": lambda x: x.tobytes(),
    "rounded bytes": lambda x: np.round(x, 8).tobytes(),
    "a tuple": lambda x: tuple(x),
    "a rounded tuple": lambda x: tuple(round(float(each), 8) for each in x),
    "a list": lambda x: (x.shape, *x.tolist()),
    "a float": lambda x: float(x[0]),
    "str": lambda x: str(x),
    "a format": lambda x: f"at {x[0]:.6f}",
    "joined formats": lambda x: "_".join(f"{each:.3e}" for each in x),
    "joined texts": lambda x: ",".join(map(str, x)),
    "joined bytes": lambda x: b"".join(each.tobytes() for each in (x[:2], x[2:])),
    "a hash": lambda x: hash(x.tobytes()),
    "the hash of a tuple": lambda x: hash(tuple(x)),
    "a digest": lambda x: f"{hashlib.sha1(x.tobytes()).hexdigest()}.npy",
    "a large int": lambda x: int(x[0] * 1e12),
    "a rounded list": lambda x: tuple(np.round(x, 10).tolist()),
    "a rounded item": lambda x: np.round(x[0], 10).item(),
    "the bytes of large ints": lambda x: (x * 1e9).astype(np.int64).tobytes(),
    "a small int": lambda x: int(x[0] * 100),
    "small ints": lambda x: tuple((x * 100).astype(int).tolist()),
    "the bytes of small ints": lambda x: np.floor(x * 100).astype(int).tobytes(),
    "large ints": lambda x: tuple((x * 1e9).astype(int)),
}


def by_membership(key_of, compute=costly):
    cache = {}

    def function(x):
        key = key_of(x)
        if key not in cache:
            cache[key] = compute(x)
        return cache[key] + x[0]

    return function


def by_get(key_of):
    cache = OrderedDict()

    def function(x):
        if (value := cache.get(key := key_of(x))) is None:
            value = cache[key] = costly(x)
        cache.move_to_end(key)
        return value + x[0]

    return function


def by_last_key(key_of):
    last_key = last_value = None

    def function(x):
        nonlocal last_key, last_value
        if key_of(x) != last_key:
            last_key, last_value = key_of(x), costly(x)
        return last_value + x[0]

    return function


def by_index(key_of):
    keys, values = [], []

    def function(x):
        if key_of(x) not in keys:
            keys.append(key_of(x))
            values.append(costly(x))
            return values[-1] + x[0]
        return values[keys.index(key_of(x))] + x[0]

    return function


@pytest.mark.parametrize("memoised", [by_membership, by_get, by_last_key, by_index])
@pytest.mark.parametrize("name", KEYS)
def test_a_miss_is_right_and_a_hit_is_refused(name, memoised):
    function = memoised(KEYS[name])
    function(X)
    assert_close(grad(function)(V), np.cos(V) + np.eye(4)[0])
    function(X)
    require_refusal(function)


@pytest.mark.parametrize("name", ["a tuple", "a rounded tuple", "bytes", "rounded bytes"])
def test_lru_cache(name):
    @functools.lru_cache
    def cached(key):
        return costly(np.frombuffer(key) if isinstance(key, bytes) else np.array(key))

    def function(x):
        return cached(KEYS[name](x)) + x[0]

    function(X)
    require_refusal(function)


TESTS = {
    "array_equal": np.array_equal,
    "allclose": np.allclose,
    "all": lambda x, last: (x == last).all(),
    "any": lambda x, last: not np.any(last != x),
    "any difference": lambda x, last: not np.any(x - last),
    "its method": lambda x, last: not (x - last).any(),
    "a count": lambda x, last: np.count_nonzero(x - last) == 0,
    "the truth of a distance": lambda x, last: not abs(x - last).sum(),
    "a distance": lambda x, last: np.linalg.norm(x - last) < 1e-12,
    "items": lambda x, last: list(x) == list(last),
}


class Last:
    def __init__(self, is_same):
        self.is_same, self.last_x, self.last_value = is_same, np.zeros(4), None

    def _update(self, x):
        if not self.is_same(x, self.last_x):
            self.last_value = costly(x)
        self.last_x = x.copy()

    def loss(self, x):
        self._update(x)
        return self.last_value + x[0]


@pytest.mark.parametrize("name", TESTS)
def test_a_cache_of_the_last_call(name):
    function = Last(TESTS[name]).loss
    assert_close(grad(function)(V), np.cos(V) + np.eye(4)[0])
    function(X)
    require_refusal(function)


MEMO, ENTRIES, LAST_ANGLE, LAST_SINE = {"at": None, "found": None}, [], None, None


def in_a_dict(x):
    if MEMO["at"] is None or not np.array_equal(x, MEMO["at"]):
        MEMO["at"], MEMO["found"] = x.copy(), np.sin(x)
    return MEMO["found"] @ x


def in_a_list(x):
    for old, value in ENTRIES:
        if np.allclose(old, x):
            return value + x[0]
    ENTRIES.append((x.copy(), costly(x)))
    return ENTRIES[-1][1] + x[0]


def in_globals(x):
    global LAST_ANGLE, LAST_SINE
    if x[0] != LAST_ANGLE:
        LAST_ANGLE, LAST_SINE = float(x[0]), math.sin(x[0])
    return LAST_SINE + x[1]


def in_a_file(x):
    path = f"at {round(x[0], 6)}.npy"
    if not os.path.exists(path):
        np.save(path, costly(x))
    return np.load(path) + x[0]


@pytest.mark.parametrize("function", [in_a_dict, in_a_list, in_globals, in_a_file])
def test_other_places_for_a_cache(function):
    function(X)
    require_refusal(function)


@pytest.mark.parametrize("name", ["a rounded list", "the bytes of large ints", "a small int", "small ints"])
def test_a_hit_at_zero(name):
    function = by_membership(KEYS[name])
    function(np.zeros(4))
    with pytest.raises(TraceError, match=HERE):
        grad(function)(np.zeros(4))


SEARCHES = {
    "equal": lambda table, x: (table == x).all(1),
    "a part": lambda table, x: (x == table[:5]).all(1),
    "close": lambda table, x: np.isclose(table, x).all(1),
    "near": lambda table, x: np.linalg.norm(table - x, axis=1) < 1e-9,
}


@pytest.mark.parametrize("name", SEARCHES)
def test_a_table_of_points(name):
    points, values, count = np.full((9, 4), np.nan), np.zeros(9), [0]

    def function(x):
        if len(hits := np.flatnonzero(SEARCHES[name](points, x))):
            return values[hits[0]] + x[0]
        points[count[0]], values[count[0]] = x, costly(x)
        count[0] += 1
        return costly(x) + x[0]

    function(X)
    assert_close(grad(function)(V), np.cos(V) + np.eye(4)[0])
    require_refusal(function)


def test_a_result_that_is_only_what_was_kept():
    function = Last(lambda x, last: (x >= last).all() and (x <= last).all())

    def loss(x):
        function._update(x)
        return 2 * function.last_value

    loss(X)
    require_refusal(loss)


def test_a_batch_alone_may_use_what_was_kept():
    last = Last(lambda x, last: (x >= last).all() and (x <= last).all())

    def function(row, shared):
        print(end="")
        last._update(shared)
        return row + np.sqrt(last.last_value**2)

    shared = normal(10_000)
    last.last_x = np.zeros_like(shared)
    want = function(X, shared)
    assert_close(vmap(function, (0, None))(X, shared), want)


class Pieces:
    def __init__(self):
        self.knots, self.cell, self.slope, self.penalty = {}, None, None, 1.0

    def set_penalty(self, penalty):
        self.penalty = penalty

    def steps(self, x):
        return self.penalty if x[0] < 9 else 2.0

    def by_knots(self, x):
        knot = int(x[0] + 5)
        if knot not in self.knots:
            self.knots[knot] = knot * 0.0 + 2
        return self.knots[knot] * costly(x)

    def by_cell(self, x):
        cell = int(x[0] + 5)
        if cell != self.cell:
            self.cell, self.slope = cell, cell * 0.0 + 2
        return self.slope * costly(x)


@pytest.mark.parametrize(("name", "factor"), [("steps", 0), ("by_knots", 2), ("by_cell", 2)])
def test_what_is_constant_in_each_piece_may_be_kept(name, factor):
    function = getattr(Pieces(), name)
    function(X)
    assert_close(grad(function)(X), factor * np.cos(X))


def test_a_stall_counter_beside_floats_that_miss_the_result():
    progress = {"before": None, "stalls": 0, "best": np.inf, "best_x": None}

    def function(x):
        loss = costly(x)
        if progress["before"] is not None and np.allclose(x, progress["before"]):
            progress["stalls"] += 1
        if loss < progress["best"] - 1e-9:
            progress["best_x"] = x.copy()
        print(loss - progress["best"])
        progress["before"], progress["best"] = x.copy(), min(progress["best"], float(loss))
        return loss

    function(X)
    assert_close(grad(function)(X), np.cos(X))
    assert progress["stalls"] == 1
    assert_close(progress["best_x"], X)


def in_a_slot(kept, x):
    out = x.copy()
    out[0] = kept
    return out.sum()


def as_a_filling(kept, x):
    out = np.zeros(4)
    out.fill(kept)
    return out @ x


USES = [
    as_a_filling,
    in_a_slot,
    lambda kept, x: math.exp(float(kept) / 2) * x[0],
    lambda kept, x: np.array([kept, 1]) @ x[:2],
    lambda kept, x: sum(each for each in (kept, 1.0)) + x[0],
    lambda kept, x: np.where(x > 0, kept, x)[::2].sum(),
    lambda kept, x: kept.item() + x[0],
    lambda kept, x: kept.real * x[0],
    lambda kept, x: max(kept, x[0] - 99),
    lambda kept, x: (x * kept)[x > -9].sum(),
]


@pytest.mark.parametrize("use", USES, ids=range(len(USES)))
def test_a_kept_float_is_followed_into_the_result(use):
    last = Last(np.array_equal)

    def function(x):
        last._update(x)
        return use(last.last_value, x) + x[1]

    function(X)
    require_refusal(function)


def test_a_setting_may_be_parsed_after_a_log():
    settings = {"loss": {"scale": "2.5"}}

    def function(x):
        logging.info(f"at {x}")
        return costly(x) * float(settings["loss"]["scale"])

    assert_close(grad(function)(X), 2.5 * np.cos(X))


def test_the_advice_for_a_text_of_unknown_origin(monkeypatch):
    monkeypatch.setenv("SCALE", "2.5")
    with pytest.raises(TraceError, match="before the function prints"):
        grad(lambda x: (print(f"{x}"), x[0] * float(os.environ["SCALE"]))[1])(X)


def test_a_hit_on_what_this_call_has_computed():
    def twice(memoised):
        return lambda x, y: memoised(x) + memoised(y) * 2

    for make in (lambda: by_membership(KEYS["bytes"]), lambda: Last(np.array_equal).loss):
        function = twice(make())
        assert_close(grad(lambda x, function=function: function(x, x))(X), 3 * (np.cos(X) + np.eye(4)[0]))
        with pytest.raises(TraceError, match=HERE):
            grad(twice(make()), (0, 1))(X, X.copy())


class Solver:
    """It keeps state, and none of it is a cache of what has a derivative."""

    def __init__(self):
        self.start, self.previous, self.losses, self.is_stalled = X.copy(), X.copy(), [], False
        self.grids, self.visits, self.options = {}, defaultdict(int), {"layers.0.scale": 2.0, "q0.5": 0.5}

    def loss(self, x):
        print(f"at {x}, {x[0]:.2f}")
        if x.shape not in self.grids:
            self.grids[x.shape] = self.grids[V.tobytes()] = self.grids[f"{len(x)} points"] = np.ones(len(x))
        self.visits[x.tobytes()] += 1
        if x[0] == 0 or np.array_equal(x, self.start):
            print("at the start")
        if np.allclose(x, self.previous):
            self.is_stalled = True
        self.previous = x.copy()
        loss = costly(x * self.grids[x.shape] * self.grids[V.tobytes()] * self.grids[f"{len(x)} points"])
        self.losses.append(loss)
        return loss * self.options["layers.0.scale"] * self.options["q0.5"] * {0: 1.0}[int(x[0] / 9)]


def test_state_that_is_no_such_cache():
    solver = Solver()
    solver.loss(X)
    for x in (X, X, V):
        assert_close(grad(solver.loss)(x), np.cos(x))
    assert list(solver.visits.values()) == [3, 1]


class Fields:
    first = second = None

    def loss(self, x):
        if self.first == x[0] and self.second == x[1]:
            return self.value
        self.first, self.second, self.value = x[0], x[1], costly(x[:2])
        return self.value


def test_a_miss_in_one_field_of_the_key():
    fields = Fields()
    fields.loss(X)
    x = np.array([X[0], 1])
    assert_close(grad(fields.loss)(x), np.cos(x))


@pytest.mark.parametrize("read", [sum, lambda table: sum(key * item for key, item in table.items())])
def test_the_keys_of_a_dict_have_no_derivative(read):
    def function(x):
        table = {}
        table[x[0]] = 2
        return read(table) + x[1]

    require_refusal(function)


def test_a_hit_beside_the_derivatives_way():
    metric = by_membership(KEYS["bytes"])
    want = metric(X)
    assert_close(grad(lambda x: (costly(x), metric(x)), has_aux=True)(X), (np.cos(X), want))


def by_csv(x):
    with open("x.csv", "w") as file:
        csv.writer(file).writerow(x)
    with open("x.csv") as file:
        return sum(map(float, next(csv.reader(file))))


def by_print(x):
    with open("x.txt", "w") as file:
        print(x[0], file=file)
    with open("x.txt") as file:
        return float(file.read())


def by_a_log(x):
    logger = logging.getLogger("by_a_log")
    logger.handlers = [logging.FileHandler("x.log", "w")]
    logger.warning("%s", x[0])
    value = np.loadtxt("x.log")
    logger.handlers.pop().close()
    return value


def by_a_database(x):
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (x real)")
    connection.execute(f"insert into t values ({x[0]})")
    values = [value for (value,) in connection.execute("select x from t")]
    connection.close()
    return values[0]


def by_a_program(x):
    np.savetxt("in.txt", x)
    script = "print(sum(map(float, open('in.txt'))))"
    return float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)


def by_a_buffer(x):
    out = np.zeros(4)
    io.BytesIO(x.tobytes()).readinto(out)
    return out.sum()


def by_an_array(x):
    numbers = array.array("d")
    numbers.frombytes(x.tobytes())
    return numbers[0]


READERS = [
    by_csv,
    by_print,
    by_a_log,
    by_a_database,
    by_a_program,
    by_a_buffer,
    by_an_array,
    lambda x: (x.tofile("x.bin"), np.memmap("x.bin", float).sum())[1],
    lambda x: (np.savez("x.npz", x=x), (file := np.load("x.npz"))["x"].sum(), file.close())[1],
    lambda x: (scipy.io.savemat("x.mat", {"x": x}), scipy.io.loadmat("x")["x"].sum())[1],
    lambda x: (scipy.io.mmwrite("x.mtx", x[None]), scipy.io.mmread("x.mtx").sum())[1],
    lambda x: (np.savetxt("x.txt", x), pd.read_csv("x.txt", header=None).values.sum())[1],
    lambda x: np.asarray(Image.frombytes("F", (4, 1), x.astype(np.float32).tobytes())).sum(),
    lambda x: np.ndarray(4, float, x.tobytes()).sum(),
    lambda x: memoryview(x.tobytes()).cast("d")[0],
    lambda x: np.array(str(x)[1:-1].split()).astype(float).sum(),
    lambda x: json.JSONDecoder().decode(json.dumps(x.tolist()))[0],
    lambda x: tomllib.loads(f"a = {x[0]}")["a"],
    lambda x: pickle.Unpickler(io.BytesIO(pickle.dumps(x))).load().sum(),
    lambda x: struct.Struct("d").unpack_from(x.tobytes())[0],
    lambda x: float(Decimal(str(x[0]))),
    lambda x: float(Fraction(str(x[0]))),
    lambda x: float.fromhex(float(x[0]).hex()),
    lambda x: scipy.linalg.solve(np.eye(4) + x, V).sum(),
    lambda x: scipy.linalg.solve(np.eye(4) + V, x).sum(),
]


@pytest.mark.parametrize("reader", READERS, ids=lambda reader: f"line {reader.__code__.co_firstlineno}")
def test_any_reader_of_the_variables_is_refused(reader):
    require_refusal(lambda x: reader(x) + x[1])


def test_logs_checkpoints_and_plots_may_stand_beside_the_derivatives_way():
    generator, frame, axes = np.random.default_rng(0), pd.DataFrame({"y": V}), Figure().subplots()

    def function(x):
        np.save("checkpoint.npy", x)
        with open("checkpoint.pickle", "wb") as file:
            pickle.dump({"x": x, "generator": generator}, file)
        with open("log.txt", "a") as file:
            file.write(json.dumps({"loss": float(costly(x))}) + f" at {x}\n")
        axes.plot(x)
        axes.set_title(f"{costly(x):.3f}")
        axes.axhline(axes.get_ylim()[0])
        one = float("1.0") * scipy.stats.norm.cdf(99) * generator.uniform(1, 1)
        return costly(x) * one + x @ frame.query("y < 9.5")["y"].to_numpy()

    assert_close(grad(function)(X), np.cos(X) + V)
    np.testing.assert_array_equal(np.load("checkpoint.npy"), X)
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), X)


def test_data_may_be_loaded_after_a_print():
    np.save("data.npy", V)
    assert_close(grad(lambda x: (print(x, f"{x}"), x @ np.load("data.npy"))[1])(X), V)
