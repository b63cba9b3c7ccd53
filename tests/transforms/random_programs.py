"""Random NumPy programs with views, writes and loops, as source text."""

import random
import runpy
from contextlib import contextmanager

import numpy as np

START = """import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fusegl


def program(a, b, m):
    c, n, s = np.cos(a + b), np.sin(m.T + a).copy(), a[0] * b[1]
"""
# A capital stands for a random choice from its row. Vectors have 6 elements, and matrices 6 by 6.
PARTS = {
    "V": ["a", "b", "c"],
    "M": ["m", "n"],
    "P": ["I", "I", "I", "I - 1", "5 - I", "-1", "2", "(I + 1) % 6", "I // 2", "V.argmax()"],
    "K": ["[4, 0, 4, -1, 2, 0]", "[5, 4, 3, 0, 1, 2]", "np.argsort(V, stable=True)", "(V > 0.1) * 3 + (V > 0.4)"],
    "B": ["V > 0.1", "V < 0.3", "np.arange(6) % 3 > 0", "np.arange(6) < I"],
    "X": ["0", "1"],
    # Views, which can be written
    "W": [
        *["V", "V", "V[::-1]", "M[P]", "M[:, P]", "M.T[1, ::-1]", "M.reshape(-1)[3::6]", "M.ravel()[9:15]"],
        *["M.reshape(6, 2, 3)[:, 1, 2]", "M.reshape(4, 9)[2, 8:2:-1]"],
    ],
    "Q": ["M", "M", "M.T", "M[::-1]", "M[:, ::-1].T"],
    # Scalars, vectors and matrices
    "E": [
        *["s", "V[P]", "M[P, P]", "A.mean()", "A.max()", "np.sin(A).prod()", "(V @ A / 6)", "np.median(A)"],
        *["V[:J].sum() / 3", "(M[P, J:] @ V[J:] / 6)", "V[B].sum() / 3", "V[: J + 1].min()", "M.var()"],
    ],
    "A": [
        *["W"] * 12,
        *["np.sin(A)", "(A * np.cos(A))", "((A - A) / 2)", "np.tanh(A * E)", "np.maximum(A, A)", "A[K]"],
        *["np.where(B, A, E)", "np.roll(A, 2)", "np.sort(A)", "(np.cumsum(A) / 3)", "np.cumprod(np.cos(A))"],
        *["G.mean(X)", "G.min(X)", "np.sin(G @ A / 3)", "G.diagonal()", "M[K, K]", "np.repeat(A[1:3], 3)"],
        *["np.concatenate([A[4:], A[:4]])", "A.reshape(2, 3).T.ravel()", "np.maximum.accumulate(A)"],
        *["sliding_window_view(np.pad(A, 1, 'edge'), 3).mean(1)", "np.convolve(A, np.cos(V[:3]) / 2, 'same')"],
    ],
    "G": [
        *["Q"] * 10,
        *["np.sin(G + A)", "np.outer(A, np.cos(A))", "np.broadcast_to(A, (6, 6))", "np.tanh(G @ G / 6)"],
        *["G[K]", "G[:, K]", "np.sort(G, X)", "(G.cumsum(X) / 3)", "np.roll(G, (1, -2), (0, 1))", "np.tril(G)"],
        *["G.reshape(2, 3, 6).transpose(2, 1, 0).reshape(6, 6)", "np.tile(G[1::2, :2], (2, 3))"],
        *["np.pad(G[:4, 1:], ((1, 1), (1, 0)), 'reflect')"],
    ],
}  # fmt: skip
WRITES = [
    *["W[:] = A", "W[P] = E", "W[P] += E / 3", "V[1:] = V[:-1]", "W[::2] *= np.cos(A[1::2])", "W[1:4] = E"],
    *["V[:-2] -= np.sin(V[2:]) / 3", "Q[...] = G", "Q[1:5, ::2] = A[:3]", "Q[2:, 1:] += np.sin(G[:4, :5]) / 3"],
    *["np.sin(A, out=W)", "np.multiply(A, np.cos(A), out=W, where=B)", "np.mean(G, X, out=V)", "W.sort()"],
    *["W[B] = E", "W[B] *= np.cos(E)", "M[B] = A", "M[M > 0.5] /= 2", "np.copyto(Q, G, where=B)"],
    *["W[K] = A", "W[K] = E", "W[K] += np.sin(A) / 3", "Q[K] = G", "M[K, K] = A", "M[:, K] = A"],
    *["np.add.at(W, K, np.sin(A) / 3)", "np.maximum.at(V, K, A)", "np.multiply.at(V, K, np.cos(A))"],
    *["np.subtract.at(M, K, np.sin(G) / 3)", "V[:J] = np.sin(V[:J] + E)", "M[J:, P] = V[J:]", "V[J:] = E"],
    *["V[P], V[P] = E, E", "np.fill_diagonal(M, A * 1)", "s = E", "s = np.sin(s + E)"],
]  # fmt: skip
BINDINGS = ["V = np.sin(A + A)", "V = A.copy()", "M = G.copy()", "a, b = b, a", "m, n = n, m"]
ALIASES = ["V = V", "V = W", "M = M"]
STATE = "a, b, c, m, n, s"


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.indices, self.depth = [], [], 1
        self.block(self.pick(2, 3, 4, 5))
        self.say(f"return {', '.join(self.random.sample(STATE.split(', '), self.pick(2, 3, 6)))}")
        self.source = START + "".join(self.lines)

    def pick(self, *options):
        return self.random.choice(options)

    def fill(self, template):
        """I is the same index throughout, and so is J, which is that of a Python loop."""
        index, bound = self.pick(*self.indices or ["3"]), self.pick(*self.bounds() or ["3"])

        def expanded(text):
            return "".join(expanded(self.pick(*PARTS[c])) if c in PARTS else c for c in text)

        return expanded(template).replace("I", index).replace("J", bound)

    def bounds(self):
        """The indices that may set a length."""
        return [index for index in self.indices if index in "ij"]

    def say(self, line):
        self.lines.append(f"{'    ' * self.depth}{line}\n")

    @contextmanager
    def under(self, header, index):
        self.say(header)
        self.depth += 1
        self.indices.append(index)
        yield
        self.indices.pop()
        self.depth -= 1

    def block(self, count):
        for _ in range(count):
            kinds = [WRITES] * 7 + [BINDINGS] * 2 + [ALIASES] * (not self.indices)
            if len(self.indices) < 2 and self.random.random() < 0.2:
                self.pick(self.python_loop, self.python_loop, self.fori_loop, self.scan)()
            else:
                self.say(self.fill(self.pick(*self.pick(*kinds))))

    def python_loop(self):
        index = "ij"[len(self.indices)]
        ranges = ["6", "1, 6", "5, 0, -1"] + ["i", "i, 6"] * len(self.bounds())
        with self.under(f"for {index} in range({self.pick(*ranges)}):", index):
            self.block(self.pick(1, 2, 3))

    def body(self, parameters, result):
        with self.under(f"def body({parameters}):", "kl"[len(self.indices)]):
            self.say(f"{STATE} = (each.copy() for each in state)")
            self.block(self.pick(1, 2, 3))
            self.say(f"return {self.fill(result)}")

    def fori_loop(self):
        self.body(f"{'kl'[len(self.indices)]}, state", STATE)
        count = self.fill(self.pick("5", "6", "I", "V.argmin()"))
        self.say(f"{STATE} = fusegl.fori_loop(0, {count}, body, ({STATE}))")

    def scan(self):
        self.body(f"state, {'kl'[len(self.indices)]}", f"({STATE}), A.copy()")
        self.say(f"({STATE}), rows = fusegl.scan(body, ({STATE}), np.arange(6))")
        self.say(self.fill("M = np.sin(M + rows).copy()"))

    def compiled(self, path):
        path.write_text(self.source)  # the hooks need it
        return runpy.run_path(str(path))["program"]

    def arguments(self):
        rng = np.random.default_rng(self.random.randrange(1000))
        return tuple(rng.uniform(-1, 1, shape) for shape in (6, 6, (6, 6)))
