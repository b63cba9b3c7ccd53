"""Where deferred work meets the rest of Python, in the format of scenarios.py. The arrays are tiny, so a test has to
make fusegl defer them all the same."""

import io
import tempfile
import threading
import traceback
import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage, sparse
from scipy.linalg import lapack
from skimage import measure

CASES = {}


def _grid():
    return np.arange(1.0, 13).reshape(3, 4)


def case(function):
    CASES[function.__name__] = function
    return function


def failing_case(f):
    """The outcome of f, which may be an error with its line, and what it left in its argument."""

    def run(jit):
        x = _grid()
        try:
            return jit(f)(x), x
        except Exception as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.name == f.__name__]
            return type(error).__name__, str(error), lines, x

    CASES[f.__name__] = run
    return f


# Code that needs a real ndarray.


@case
def real_cython_memoryview(jit):
    return jit(lambda x: measure.points_in_poly((x * 2).reshape(6, 2), np.array([[0, 0], [0, 9], [9, 9], [9, 0.0]])))(
        _grid()
    )


@case
def real_cython_method(jit):
    return jit(lambda x: np.random.default_rng(0).standard_normal(out=x * 2) + 1)(_grid())


@case
def real_f2py(jit):
    return jit(lambda x: lapack.dgesv(x @ x.T + np.eye(3), x[:, 0] * 2)[2])(_grid())


@case
def real_c_method_buffer(jit):
    return jit(lambda x: io.BytesIO().write(x * 2))(_grid())


@case
def real_memoryview(jit):
    return jit(lambda x: memoryview(x * 2).tolist())(_grid())


@case
def real_type_is(jit):
    return jit(lambda x: type(x * 2) is np.ndarray)(_grid())


@case
def real_isinstance(jit):
    return jit(lambda x: (isinstance(x * 2, np.ndarray), isinstance(x.sum(), float), np.isscalar(x.sum())))(_grid())


@case
def real_frame(jit):
    return jit(lambda x: pd.DataFrame({"a": x[0] * 2, "b": x[1] + 1}).sum().to_numpy())(_grid())


@case
def real_series_operator(jit):
    return jit(lambda x: (pd.Series([1.0, 2, 3, 4]) * (x[0] + 1)).to_numpy())(_grid())


@case
def real_sparse_operator(jit):
    return jit(lambda x: sparse.eye(3, format="csr") @ (x * 2))(_grid())


@case
def real_unbound_method(jit):
    return jit(lambda x: np.ndarray.sum(x * 2, 0))(_grid())


@case
def real_buffer_inside_object(jit):

    class Box:
        def __init__(s, a):
            s.a = a

        @property
        def crc(s):
            return zlib.crc32(s.a)

    return jit(lambda x: Box(x * 2).crc)(_grid())


@case
def real_generator_reads_closure(jit):

    def f(x):
        y = x * 2

        def rows():
            for r in y:
                yield bytes(memoryview(r))

        return list(rows())

    return jit(f)(_grid())


@case
def real_layout(jit):
    return jit(
        lambda x: [(y.strides, y.flags.f_contiguous, np.shares_memory(y, y.ravel())) for y in (x.T * 2, x[:, ::2] + 1)]
    )(_grid())


@case
def real_format(jit):
    return jit(lambda x: (f"{x * 2}", "%s" % (x + 1,), f"{[x - 1]}", str({1: x * 3})))(_grid())


# Arrays that outlive the call.


@case
def escapes_self_global_list(jit):

    class M:
        pass

    m, log = (M(), [])

    def f(x):
        global G
        m.a = x * 2
        G = x + 1
        log.append(x - 1)

    jit(f)(_grid())
    return (m.a, G, log)


@case
def escapes_tuple_in_global(jit):

    def f(x):
        global G
        G = (x * 2, x.sum())

    jit(f)(_grid())
    return G


@case
def escapes_closure(jit):

    def f(x):
        y = x * 2
        return lambda z=x + 1: (y, z)

    return jit(f)(_grid())()


@case
def escapes_exception(jit):

    def f(x):
        x += 1
        raise ValueError(x * 2)

    x = _grid()
    try:
        jit(f)(x)
    except ValueError as e:
        return (e.args, x)


@case
def escapes_identity(jit):
    x, seen = (_grid(), [])

    def f(a):
        y = a * 2
        seen.append(y)
        return (a is x, y)

    r = jit(f)(x)
    return (r[0], r[1] is seen[0])


# Memory that two parties read and write.


@case
def shared_captured_then_edited(jit):
    w = _grid()

    def f(x):
        y = x * w
        w[...] = 0
        return y

    return (jit(f)(_grid()), w)


@case
def shared_write_read_by_alias(jit):
    w = _grid()

    def f(x):
        x += 1
        return w * 2

    return (jit(f)(w), w)


@case
def shared_c_code_edits_alias(jit):
    w = _grid()

    def f(x):
        y = x * 2
        w.fill(7)
        return y + x

    return jit(f)(w)


@case
def shared_c_code_output(jit):

    def f(x):
        y = x * 2
        z = y + 1
        ndimage.uniform_filter(x, 3, output=y)
        return (y, z)

    return jit(f)(_grid())


@case
def shared_bytearray(jit):
    b = bytearray(8)

    def f(x):
        y = x + 1
        b[0] = 5
        return y

    return jit(f)(np.frombuffer(b, np.uint8))


@case
def shared_property_reads(jit):

    class M:
        top = property(lambda s: s.w.max())

        def __eq__(s, o):
            return s.w[0, 0] == o

    m = M()
    m.w = _grid()

    def f(x):
        x *= 2
        a = m.top
        x *= 2
        return (a, m == 4)

    return jit(f)(m.w)


@case
def shared_iterate_while_writing(jit):

    def f(x):
        r, out = (x[0] * 2, [])
        for v in r:
            r += 1
            out.append(v)
        (a, b), (c, d) = x[:2, :2] * 3
        return (out, a, b, c, d)

    return jit(f)(_grid())


@case
def shared_callback(jit):

    def f(x):
        return (
            list(map(lambda r: r * 2, x + 1)),
            sorted(x * -1, key=lambda r: (r * 2)[0]),
            max([1, 2], key=lambda i: (x * -1)[i, 0]),
        )

    return jit(f)(_grid())


@case
def shared_worker_thread(jit):
    w, out = (_grid(), [])

    def f(x):
        x *= 2
        th = threading.Thread(target=lambda: out.append(w.sum()))
        th.start()
        th.join()

    jit(f)(w)
    return out


@case
def shared_overlap(jit):

    def f(x):
        v = x.ravel()
        v[1:] += v[:-1]
        y = x * 2
        y[1:] = y[:-1]
        y.T[::-1] += y.T
        return y

    x = _grid()
    return (jit(f)(x), x)


# Errors, frames and odd functions.


@failing_case
def python_shape(x):
    x += 1
    x + x.T
    x += 1


@failing_case
def python_errstate(x):
    try:
        with np.errstate(divide="raise"):
            y = 1 / (x - 1)
    except FloatingPointError:
        return "caught"


@failing_case
def python_store_nan_in_int(x):
    k = (x * 2).astype(int)
    k[0, 0] = 1.0
    k[0, 0] = 2.0
    try:
        k[0, 0] = float("nan")
    except ValueError:
        return "caught"


@failing_case
def python_locals(x):
    y = x * 2
    return (sorted(locals()), eval("y + 1"))


@case
def python_super_private(jit):

    class A:
        def f(s, x):
            return x * 2

    class B(A):
        def f(s, x):
            s.__k = x + 1
            s.__k += 1
            return super().f(s.__k)

    b = B()
    return (jit(b.f)(_grid()), vars(b))


@case
def python_stacklevel(jit):

    def g(x):
        warnings.warn("w", stacklevel=2)

    def f(x):
        g(x)
        np.nanmean(x * np.nan)
        pd.to_datetime(["13/01/2020", "14/01/2020"])

    with warnings.catch_warnings(record=True) as w:
        warnings.simplefilter("always")
        jit(f)(_grid())
    return [(k.filename, k.lineno) for k in w if k.category.__name__ != "PrecisionWarning"]


@case
def python_deep_recursion(jit):

    def f(x, n):
        return x if n == 0 else f(x + 1, n - 1)

    return jit(f)(_grid(), 800)


@case
def python_no_source(jit):
    s = {}
    exec("def f(x): return x * 2 + 1", s)
    return jit(s["f"])(_grid())


# Wrong today with no error.


@case
def returned_view_writes_through(jit):
    x = _grid()
    crop, both = jit(lambda a: a[1:, :2]), jit(lambda a: (y := a * 2, y[0]))
    crop(x)[:] = -1
    whole, row = both(x)
    row[:] = 0
    return x, whole


@case
def errstate_around_the_call(jit):
    f = jit(lambda x: np.log(x - 1))
    with np.errstate(all="ignore"):
        first = f(_grid())
    try:
        with np.errstate(all="raise"):
            return first, f(_grid())
    except FloatingPointError:
        return first, "raised"


@case
def argument_overlaps_itself(jit):
    def f(windows):
        windows[0, 1] = 99
        return windows.sum()

    return jit(f)(np.lib.stride_tricks.sliding_window_view(np.arange(4.0), 2, writeable=True))


@case
def captured_bytes_and_event(jit):
    gain, muted = bytearray([1]), threading.Event()
    f = jit(lambda x: x * gain[0] * (not muted.is_set()))
    seen = [f(_grid())]
    gain[0] = 2
    seen.append(f(_grid()))
    muted.set()
    return seen, f(_grid())


@case
def file_changes_between_calls(jit):
    with tempfile.TemporaryDirectory() as folder:
        path, seen = Path(folder, "offsets.npy"), []
        f = jit(lambda x: x + np.load(path))
        for offset in 1.0, 5.0:
            np.save(path, np.full(4, offset))
            seen.append(f(_grid()))
    return seen


@case
def type_of_a_float(jit):
    return jit(lambda x, rate: x * rate if type(rate) is float else x)(_grid(), 0.5)


@case
def source_edited_after_import(jit):
    with tempfile.TemporaryDirectory() as folder:
        path, names = Path(folder, "edited.py"), {}
        path.write_text("def f(x):\n    return x + 2\n")
        exec(compile(path.read_text(), str(path), "exec"), names)
        path.write_text("def f(x):\n    return x - 2\n")
        return jit(names["f"])(_grid())
