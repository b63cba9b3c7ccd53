"""The programs of `tests/cases/loops.py`, written again as Numba and JAX want them."""

from importlib.util import find_spec

import numpy as np


def _numba():
    from numba import njit, prange

    parallel = njit(parallel=True)

    @parallel
    def heat_plate(u, steps):
        now, after = u.copy(), u.copy()
        for _ in range(steps):
            for i in prange(1, len(u) - 1):
                after[i, 0], after[i, -1] = now[i, 0], now[i, -1]
                for j in range(1, u.shape[1] - 1):
                    around = now[i + 1, j] + now[i - 1, j] + now[i, j + 1] + now[i, j - 1]
                    after[i, j] = now[i, j] + 0.2 * (around - 4 * now[i, j])
            after[0], after[-1] = after[1], 1.0
            now, after = after, now
        u[:] = now

    @parallel
    def driven_wave(speed, steps, dt):
        before, now, trace = np.zeros_like(speed), np.zeros_like(speed), np.zeros(steps, speed.dtype)
        two, four, step = np.float32(2), np.float32(4), np.float32(dt)
        for n in range(steps):
            for i in prange(1, len(speed) - 1):
                for j in range(1, speed.shape[1] - 1):
                    curve = now[i + 1, j] + now[i - 1, j] + now[i, j + 1] + now[i, j - 1] - four * now[i, j]
                    before[i, j] = two * now[i, j] - before[i, j] + (speed[i, j] * step) ** 2 * curve
            before[100, 100] += np.sin(0.2 * n * dt)
            before, now = now, before
            trace[n] = now[150, 200]
        return now, trace

    @parallel
    def phase_field(start):
        phi, after, side = start.copy(), start.copy(), len(start)
        frames, rate, five = np.empty((4, side, side), start.dtype), np.float32(0.05), np.float32(5)
        for n in range(400):
            for i in prange(side):
                for j in range(side):
                    row, above, below = phi[i, j], phi[i, j - 1], phi[i, (j + 1) % side]
                    front, back = phi[(i + side - 1) % side, j], phi[(i + 1) % side, j]
                    for k in range(side):
                        right = row[k + 1] if k + 1 < side else row[0]
                        around = front[k] + back[k] + above[k] + below[k] + row[k - 1] + right
                        after[i, j, k] = row[k] + rate * (around - five * row[k] - row[k] ** 3)
            phi, after = after, phi
            if n % 100 == 99:
                frames[n // 100] = phi[48]
        return frames

    return {each.__name__: each for each in (heat_plate, driven_wave, phase_field)}


def _jax():
    import jax
    from jax import lax
    from jax import numpy as jnp

    inner = np.s_[1:-1, 1:-1]

    def curve(u):
        return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[inner]

    @jax.jit
    def heat(u, steps):
        def step(_, u):
            u = u.at[inner].add(0.2 * curve(u))
            return u.at[0].set(u[1]).at[-1].set(1.0)

        return lax.fori_loop(0, steps, step, u)

    def heat_plate(u, steps):
        with jax.enable_x64():
            u[:] = heat(u, steps)

    @jax.jit
    def wave(speed, trace, dt):
        def step(n, state):
            before, now, trace = state
            before = before.at[inner].set(
                2 * now[inner] - before[inner] + (speed[inner] * dt) ** 2 * curve(now)
            )
            before = before.at[100, 100].add(jnp.sin(0.2 * n * dt))
            return now, before, trace.at[n].set(before[150, 200])

        return lax.fori_loop(0, len(trace), step, (speed * 0, speed * 0, trace))[1:]

    def driven_wave(speed, steps, dt):
        return tuple(map(np.asarray, wave(speed, np.zeros(steps, speed.dtype), dt)))

    @jax.jit
    def phases(phi):
        def step(_, phi):
            around = sum(jnp.roll(phi, shift, axis) for axis in range(3) for shift in (1, -1))
            return phi + 0.05 * (around - 6 * phi + phi - phi**3)

        def frame(phi, _):
            phi = lax.fori_loop(0, 100, step, phi)
            return phi, phi[48]

        return lax.scan(frame, phi, length=4)[1]

    return {
        "heat_plate": heat_plate,
        "driven_wave": driven_wave,
        "phase_field": lambda phi: np.asarray(phases(phi)),
    }


def peers(function, name):
    """Those that are installed, and have the program. Numba takes a scalar loop as it is."""
    found = {}
    if find_spec("jax") and name in (written := _jax()):
        found["jax.jit"] = written[name]
    if find_spec("numba"):
        from numba import njit

        found["Numba"] = _numba().get(name) or njit(function)
    return found
