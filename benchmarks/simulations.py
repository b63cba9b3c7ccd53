"""Simulations that keep a short axis of populations, written in the two usual ways."""

import numpy as np

CX, CY = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1]), np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
WEIGHTS, OPPOSITE = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4), [0, 3, 4, 1, 2, 7, 8, 5, 6]


def populations_first(f, solid):
    """One lattice Boltzmann step on [9, height, width], in place."""
    rho = f.sum(axis=0)
    ux, uy = np.tensordot(CX, f, 1) / rho, np.tensordot(CY, f, 1) / rho
    ux[:, 0], uy[:, 0] = 0.04, 0
    out = np.zeros_like(f)
    for i in range(9):
        cu = 3 * (CX[i] * ux + CY[i] * uy)
        out[i] = f[i] - (f[i] - rho * WEIGHTS[i] * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))) / 0.65
    for i in range(9):
        out[i, solid] = f[OPPOSITE[i], solid]
    for i in range(9):
        f[i] = np.roll(out[i], (CY[i], CX[i]), axis=(0, 1))
    f[[3, 6, 7], :, -1] = f[[3, 6, 7], :, -2]
    return f


def populations_last(f, solid):
    """The same on [height, width, 9]."""
    for i in range(9):
        f[:, :, i] = np.roll(np.roll(f[:, :, i], CX[i], axis=1), CY[i], axis=0)
    bounced = f[:, :, OPPOSITE]
    rho = np.sum(f, 2)
    ux, uy = np.sum(f * CX, 2) / rho, np.sum(f * CY, 2) / rho
    balance = np.zeros(f.shape)
    for i in range(9):
        cu = 3 * (CX[i] * ux + CY[i] * uy)
        balance[:, :, i] = rho * WEIGHTS[i] * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
    return np.where(solid[..., None], bounced, f - (f - balance) / 0.65)


def flow(step):
    def run(f, solid, steps=20):
        for _ in range(steps):
            f = step(f, solid)
        return f

    return run


def lattice(height, width, axis):
    """Populations near rest on that axis, and a disc."""
    y, x = np.ogrid[:height, :width]
    f = WEIGHTS * (1 + 0.01 * np.random.default_rng(0).standard_normal((height, width, 9)))
    return np.moveaxis(f, -1, axis).copy(), (x - width // 4) ** 2 + (y - height // 2) ** 2 < (
        height // 6
    ) ** 2
