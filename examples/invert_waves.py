"""Recovers a map of wave speeds from echoes, by differentiating an in-place NumPy time loop.

pip install matplotlib scipy
python examples/invert_waves.py
"""

import argparse
import time

import numpy as np
import scipy.optimize

import fusegl

SIDE, STEPS, SHOTS, MICROPHONES = 64, 240, 8, 48
Y, X = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j].astype(np.float32)
RADIUS = np.hypot(X, Y)
DAMPING = 1 - 0.2 * np.clip((np.maximum(abs(X), abs(Y)) - 0.8) / 0.2, 0, 1) ** 2  # so the walls echo little
PHASE = (np.arange(STEPS, dtype=np.float32) - 30) / 9
PULSE = (1 - 2 * PHASE**2) * np.exp(-(PHASE**2))  # a Ricker wavelet


def ring(count):
    """The rows and columns of so many points around the middle."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.rint((0.75 * np.stack([np.sin(angles), np.cos(angles)]) + 1) * (SIDE - 1) / 2).astype(int)


ROWS, COLUMNS = ring(MICROPHONES)
SOURCES = np.zeros((SHOTS, SIDE, SIDE), np.float32)
SOURCES[np.arange(SHOTS), *ring(SHOTS)] = 1


def listen(speed, source):
    """What the microphones hear of one shot. Nothing here is written for derivatives."""
    now, before = np.zeros_like(speed), np.zeros_like(speed)
    heard = np.zeros((STEPS, MICROPHONES), np.float32)
    for step in range(STEPS):
        curvature = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * now[1:-1, 1:-1]
        before[:] = 2 * now - DAMPING * before - (1 - DAMPING) * now + PULSE[step] * source
        before[1:-1, 1:-1] += (0.5 * speed[1:-1, 1:-1]) ** 2 * curvature
        now, before = before, now
        heard[step] = now[ROWS, COLUMNS]
    return heard


listen_to_all = fusegl.vmap(listen, in_axes=(None, 0))


@fusegl.value_and_grad
def misfit(flat, observed):
    speed = 1 + flat.reshape(SIDE, SIDE).astype(np.float32) * (RADIUS < 0.68)
    return ((listen_to_all(speed, SOURCES) - observed) ** 2).sum()


def draw(true, found, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    panels = figure.subplots(1, 2)
    for panel, speed, title in zip(panels, (true, found), ("True", "Recovered"), strict=True):
        image = panel.imshow(speed, cmap="RdBu_r", vmin=0.85, vmax=1.15)
        panel.plot(COLUMNS, ROWS, "k.", markersize=3)
        panel.plot(*ring(SHOTS)[::-1], "k*", markersize=9)
        panel.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, label="wave speed")
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--iterations", type=int, default=25)
    parser.add_argument("--out", default="waves.png")
    options = parser.parse_args()

    true = np.ones((SIDE, SIDE), np.float32)
    true[np.hypot(X + 0.2, Y + 0.2) < 0.22] = 1.12
    true[(abs(X - 0.15) < 0.3) & (abs(Y - 0.3) < 0.1)] = 0.9
    observed = listen_to_all(true, SOURCES)

    start = time.perf_counter()
    fit = scipy.optimize.minimize(
        misfit,
        np.zeros(SIDE * SIDE),
        args=(observed,),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-0.3, 0.3)] * SIDE**2,
        options={"maxiter": options.iterations},
    )
    found = 1 + fit.x.reshape(SIDE, SIDE)
    error = np.linalg.norm(found - true) / np.linalg.norm(1 - true)
    print(f"{fit.nfev} gradients in {time.perf_counter() - start:.1f} s leave {error:.0%} of the error")
    draw(true, found, options.out)
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
