"""Small Python loops of every shape. Each parameter's name says what it is given: see `arguments`."""

import inspect
import math
from dataclasses import dataclass

import numpy as np

N = 20
ROLLED, SERIAL, UNROLLED = {}, {}, {}


def arguments(function, n=N):
    rng = np.random.default_rng(1)
    makers = {
        **dict.fromkeys("xyz", lambda: rng.random(n, np.float32)),
        **dict.fromkeys("ab", lambda: rng.random((n, n), np.float32) + n * np.eye(n, dtype=np.float32)),
        **dict.fromkeys("pq", lambda: rng.integers(0, 5, n)),
        "cube": lambda: rng.random((n - 3, 3, n), np.float32),
        "dt": lambda: 0.01,
    }
    return tuple(makers[name]() for name in inspect.signature(function).parameters)


def _into(*tables):
    def add(function):
        for table in tables:
            table[function.__name__] = function
        return function

    return add


rolled = _into(ROLLED)  # all of its long loops are
serial = _into(ROLLED, SERIAL)  # and they run inside one shader
unrolled = _into(UNROLLED)  # it need only be right

# What is looped over


@rolled
def steps_and_backwards(x, y):
    for i in range(39, 2, -2):
        x[i // 2] += i
    for i in reversed(range(3, 60, 3)):
        y = y * 0.5 + i
    return y, i


@rolled
def rows(a):
    total = 0
    for row in a:
        row *= 2
        total = total + row
    return total


@rolled
def enumerated_zip(a, x, y):
    for i, (row, u) in enumerate(zip(a, reversed(x), strict=True), start=1):
        y[i - 1] = row.sum() * u + i
    return u, i


@rolled
def nested(a, x):
    for i in range(N):
        for j in range(1, N):
            a[i, j] += a[i, j - 1] * x[j] - i
    return i, j


@rolled
def triangle(a, x):
    for i in range(N):
        for j in range(i):
            x[i] -= a[i, j] * x[j]
        for j in range(i + 1, N):
            a[i, j] = a[j, i]
        x[i] /= a[i, i]


@rolled
def triangular_sums(a):
    sums = []
    for i in range(N):
        total = 0.0
        for j in range(i):
            total += a[i, j]
        sums.append(total)
    return sums


@rolled
def loop_else(x):
    for _ in range(N):
        x = x * 0.9
    else:  # noqa: PLW0120
        x = x + 1
    return x


# What changes


@rolled
def in_place_then_rebound(x, y):
    for _ in range(N):
        x += y
        x = x * 0.5
    return x


@rolled
def swap_odd(x, y):
    for _ in range(21):
        y[1:] = x[:-1] * 0.5 + y[1:] * 0.25
        x, y = y, x
    return x, y


@rolled
def swap_even(x):
    y = np.zeros_like(x)
    for _ in range(20):
        y[:] = x[::-1] * 0.5 + 1
        x, y = y, x
    return x, y


@rolled
def rotate_three(x, y, z):
    for i in range(22):
        z[:] = 0.5 * x + 0.25 * y + i
        x, y, z = y, z, x
    return x, z


@rolled
def swapped_and_written_later(x, y):
    before, now = x * 2, x
    for _ in range(21):
        before, now = now, (before + now) / 2
        x, y = y, x
    x[0] = -1
    return now, y


@rolled
def leapfrog(x, y):
    for _ in range(N):
        new = 1.5 * y - x
        x = y
        y = new
    return x, y, new


@rolled
def python_numbers(x, dt):
    t, count, power, sign = 0.0, 0, 1, 1
    for i in range(N):
        x += np.float32(0.1) * t * sign + count
        t += dt
        count += 3
        power = power * 3 % 17 + i
        sign = -sign
    return t, count, power, sign, x[:count], np.zeros(i)


@rolled
def flag(x):
    is_up = True
    for _ in range(21):
        x[0] += 1 if is_up else -0.5
        is_up = not is_up
    return is_up


@rolled
def adam(x, y):
    mean = square = 0
    for t in range(1, 30):
        slope = x - y
        mean, square = 0.9 * mean + 0.1 * slope, 0.99 * square + 0.01 * slope**2
        x = x - 0.01 * (mean / (1 - 0.9**t)) / (np.sqrt(square / (1 - 0.99**t)) + 1e-8)
    return x


@rolled
def in_a_dict(x):
    state = {"u": x, "t": 0.0}
    for _ in range(N):
        state["u"] = state["u"] * 0.5 + state["t"]
        state["t"] += 0.5
    return state


@dataclass
class Body:
    place: np.ndarray
    speed: np.ndarray
    steps: int = 0

    def step(self, dt):
        self.speed -= dt * self.place
        self.place = self.place + dt * self.speed
        self.steps += 1


@rolled
def in_an_object(x, y, dt):
    body = Body(x, y)
    for _ in range(N):
        body.step(dt)
    return body.place, body.steps


@rolled
def in_a_list(x, y):
    layers = [x, y]
    for _ in range(N):
        for k in range(2):
            layers[k] = layers[k] * 0.5 + layers[1 - k] * 0.25
    return layers


@rolled
def two_buffers(x):
    u = np.stack([x, x])
    for n in range(21):
        u[(n + 1) % 2] = u[n % 2] * 0.5 + 1
    return u


def _runge_kutta(f, t, u, dt):
    first = f(t, u)
    return u + dt * f(t + dt / 2, u + dt / 2 * first)


@rolled
def helpers(x, dt):
    calls = 0

    def slope(t, u):
        nonlocal calls
        calls += 1
        return math.cos(t) - u

    for i in range(N):
        x = _runge_kutta(slope, i * dt, x, dt)
    return x, calls


# Subscripts


@rolled
def outer_products(a):
    for k in range(N):
        a[:] = np.minimum(a, a[:, k, None] * a[k])


@rolled
def windows(x, y):
    for i in range(N - 3):
        y[i] = x[i : i + 3] @ x[:3] + x[-i - 1]


@rolled
def cholesky(a):
    for i in range(N):
        for j in range(i):
            a[i, j] = (a[i, j] - np.dot(a[i, :j], a[j, :j])) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])


@rolled
def back_substitution(a, x):
    for i in range(N - 1, -1, -1):
        x[i] = (x[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]


@rolled
def slice_writes(a, x):
    for i in range(N):
        a[i, : i + 1] *= 0.5
        a[i + 1 :, i] = x[i + 1 :]
        x[i:] += a[i, i:]
        a[:i, i] = 1


@rolled
def slice_reductions(x, y):
    for i in range(1, N):
        y[i] = x[:i].max() + x[i:].mean() + np.sum(x[:i] ** 2)


@rolled
def elimination(a):
    for k in range(N - 1):
        a[k + 1 :, k] /= a[k, k]
        for i in range(k + 1, N):
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]


@rolled
def last_row_outlives(a, p):
    for i in range(N - 1):
        row, picked = a[i + 1], a[p[i]]
        row += picked
    row[0], picked[1] = -1, -2
    return row, picked.copy()


@rolled
def short_last_batch(a, x):
    for start in range(N):
        batch = a[start : start + 4]
        x = x - 0.001 * batch.T @ (batch @ x) / len(batch)
    return x


@rolled
def covariance(a, b):
    for i in range(N):
        b[i:, i] = b[i, i:] = a[:, i] @ a[:, i:]


@rolled
def durbin(x):
    r, y, beta = x * 0.05, np.zeros_like(x), 1.0
    alpha = y[0] = -r[0]
    for k in range(1, N):
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + np.flip(r[:k]) @ y[:k]) / beta
        y[:k] += alpha * y[:k][::-1]
        y[k] = alpha
    return y


@rolled
def pivots(a, x):
    for k in range(N):
        best = k + np.argmax(np.abs(a[k:, -1]))
        a[[k, best]] = a[[best, k]]
        x[k] = np.linalg.norm(a[k, :k])


@rolled
def index_from_data(p, x):
    at = 0
    for i in range(N):
        at = p[at + i % 3]
        x[at] += 1
    return at


# Appends


@rolled
def appended_scalars(x, dt):
    losses, times, t = [], [0.0], 0.0
    for _ in range(N):
        x = x * 0.9
        t += dt
        losses.append(x.sum())
        times.append(t)
    return losses, np.array(losses), times, len(losses), losses[-1], losses[3]


@rolled
def appended_tuples(x):
    log = []
    for i in range(N):
        x = x * 0.9
        log.append((i, x[0], x * 2, "step"))
    return log


@rolled
def appended_rows(x):
    frames = [x]
    for _ in range(N):
        x = x * 0.9
        frames.append(x)
    return np.array(frames), np.stack(frames, axis=1), np.concatenate(frames), np.vstack(frames)


@rolled
def equal_rows(x):
    frames = []
    for _ in range(N):
        frames.append(x * 2)  # noqa: PERF401
    return frames


@rolled
def history_and_last(x):
    frames = [x]
    for _ in range(N):
        x = x * 0.9
        frames.append(x)
    return frames, x, frames[-1]


@rolled
def history_from_the_first(x):
    frames = []
    for _ in range(N):
        frames.append(x)
        x = x * 0.9
    x[0] = 1
    return frames, x


@rolled
def appended_lists(a):
    table = []
    for i in range(N):
        row = []
        for j in range(N):
            row.append(a[j, i] + j)  # noqa: PERF401
        table.append(row)
    return table, np.array(table)


@rolled
def read_back(x):
    xs = [x[0], x[1]]
    for i in range(2, N):
        xs.append(0.5 * xs[-1] - 0.25 * xs[-2] + x[i])
    return xs


# Tests of the index


@rolled
def rare_frames(x):
    frames = []
    for n in range(1050):
        x += 0.01
        if n % 100 == 0:
            frames.append(x.copy())
    return frames


@rolled
def first_and_last(x):
    for i in range(40):
        if i == 0:
            before = x
        elif i == 39:
            x = -x
        x, before = x * 0.5 + before * 0.25, x
    return x


@rolled
def skipped(x):
    for i in range(N):
        if i % 4 == 1:
            continue
        x[i] += i


@rolled
def skipped_diagonal(a, x):
    for i in range(N):
        for j in range(N):
            if i == j:
                continue
            x[i] += a[i, j]


# Tests of the data


@serial
def branches(x, y):
    count, best = 0, x[0]
    for i in range(N):
        if x[i] > 0.5 and y[i] < 0.9:
            count += 1
            y[i] = 0
        elif not x[i] > 0.2:
            y[i] = -x[i] if y[i] > 0.5 else 2
        best = max(best, min(x[i], y[i]))
    return count, best


@serial
def skipped_by_data(x):
    total = np.float32(0)
    for i in range(N):
        if x[i] < 0.5:
            continue
        total += x[i]
    return total


@serial
def guarded_read(p, x):
    for i in range(N):
        if i + p[i] < N:
            x[i] += x[i + p[i]]


@serial
def math_functions(x, dt):
    angle, speed = 1.0, 0.0
    for i in range(N):
        speed += dt * (float(x[i]) - math.sin(angle)) + abs(speed) * math.exp(-i)
        angle += dt * speed
    return angle, speed


def _clamped(value):
    if value > 0.7:
        return np.float32(0.7)
    return value


@serial
def early_return(x, y):
    for i in range(N):
        if 0.2 < y[i] <= 0.8:
            x[i] = _clamped(x[i]) + y[i].item()


@serial
def narrower_result(x):
    best, worst = 0, 0
    for value in x:
        best, worst = max(best, value), min(worst, value)
    return best, worst, best + worst, worst * worst % 3


# np.apply_along_axis


@rolled
def along_rows(a):
    return np.apply_along_axis(lambda row: row.max() - row.mean(), 1, a)


@rolled
def along_a_cube(cube):
    return np.apply_along_axis(lambda v, k: np.outer(v, v[:2]) * k, 1, cube, 2)


# Recurrences


@serial
def iir_filter(x):
    y = np.zeros_like(x)
    for i in range(2, len(x)):
        y[i] = 0.2 * x[i] + 0.1 * x[i - 1] + 0.9 * y[i - 1] - 0.3 * y[i - 2]
    return y


@serial
def thomas(x, y, z):
    n, diagonal = len(x), y + 4
    for i in range(1, n):
        w = x[i] / diagonal[i - 1]
        diagonal[i] -= w * x[i - 1]
        z[i] -= w * z[i - 1]
    z[-1] /= diagonal[-1]
    for i in range(n - 2, -1, -1):
        z[i] = (z[i] - x[i] * z[i + 1]) / diagonal[i]


@serial
def lorenz(x, dt):
    path = np.empty((len(x) + 1, 3), np.float32)
    path[0] = x[:3]
    for i in range(len(x)):
        u, v, w = path[i]
        path[i + 1] = path[i] + dt * np.array([10 * (v - u), u * (8 - w) - v, u * v - 8 / 3 * w])
    return path


@serial
def column_sweeps(a):
    for j in range(1, N):
        a[:, j] += 0.5 * a[:, j - 1]
    for j in range(N - 2, -1, -1):
        a[1:-1, j] -= 0.25 * a[1:-1, j + 1]


@serial
def edit_distance(p, q):
    table = np.zeros((N + 1, N + 1), int)
    table[:, 0] = table[0] = np.arange(N + 1)
    for i in range(1, N + 1):
        for j in range(1, N + 1):
            change = table[i - 1, j - 1] + (p[i - 1] != q[j - 1])
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, change)
    return table


@serial
def histogram(x):
    counts = np.zeros(7, np.int32)
    for value in x:
        counts[int(value * 7)] += 1
    return counts


@serial
def narrow_tables(p):
    small, seen, halves = np.zeros(71, np.int8), np.zeros(71, bool), np.ones(71, np.float16)
    for i in range(len(p)):
        at = (p[i] * 13 + i) % 71
        small[at] = small[at - 1] // 2 - 7
        seen[at] = ~seen[at]
        halves[at] = halves[70 - at] / 2 + 1
    return small, seen, halves


# These can't be rolled


@unrolled
def growing(x):
    for i in range(N):
        x = np.append(x, x[i] + 1)
    return x


@unrolled
def appended_and_changed(x):
    frames = []
    for _ in range(N):
        x += 1
        frames.append(x)
    return np.array(frames)


@unrolled
def appended_then_changed(x):
    frames = []
    for _ in range(N):
        x = x + 1
        frames.append(x)
    x[0] = -1
    return frames


@unrolled
def shrinking_view(x):
    for _ in range(N - 1):
        x = x[1:]
        x += 1
    return x


@unrolled
def keyed_by_index(x):
    found = {}
    for i in range(N):
        found[i] = x[i] * 2
        found[f"{i}"] = i
    return found


@unrolled
def late_closures(x):
    functions = []
    for i in range(N):
        functions.append(lambda v, i=i: v + i)  # noqa: PERF401
    return functions[3](x)


@unrolled
def huge_ints(x):
    n = 1
    for i in range(1, 30):
        n *= i
        x += 1 / n
    return n


@unrolled
def with_a_break(x):
    for i in range(40):
        if i == N:
            break
        x[i] += 1
    return i


@unrolled
def caught_error(x):
    for i in range(N + 5):
        try:
            x[i] += 1
        except IndexError:
            x[0] += 1


@unrolled
def queue_of_rows(x):
    recent = [x, x * 2]
    for _ in range(N):
        recent.append(recent.pop(0) + recent[0] * 0.1)
    return recent


@unrolled
def one_array_appended(x):
    y, frames = x * 2, []
    for _ in range(N):
        frames.append(y)  # noqa: PERF401
    return frames


@unrolled
def identity_of_arrays(x, y):
    u, v = x, y
    for i in range(N):
        if u is x:
            x[i] = 0
        u, v = v, u


@unrolled
def identity_of_bools(x, y):
    is_late = False
    for i in range(N):
        if is_late is True:
            x[i] = 0
        is_late = i > 3
    for i in range(N):
        match i > 3:
            case True:
                y[i] = 0


@unrolled
def powers_of_either_type(x):
    for i in range(N):
        x[i] = 2 ** (i - 3)
