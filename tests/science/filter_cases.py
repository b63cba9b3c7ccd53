"""Random calls of `scipy.ndimage` and `scipy.signal`, over their options."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

MODES = ("reflect", "constant", "nearest", "mirror", "wrap", "grid-mirror", "grid-constant", "grid-wrap")
DTYPES = ("f4", "f4", "f8", "u1", "u1", "i1", "u2", "i2", "i4", "u4", "i8", "u8")


class Call(NamedTuple):
    function: object
    arrays: tuple  # the first arguments, which are traced
    options: dict

    def __call__(self, *arrays):
        return self.function(*arrays, **self.options)

    def __str__(self):
        arrays = ", ".join(f"{each.dtype}{list(each.shape)}" for each in self.arrays)
        return f"{self.function.__name__}({arrays}, **{self.options})"


class Dice:
    def __init__(self, seed, dtypes=DTYPES):
        self.rng, self.dtypes = np.random.default_rng(seed), dtypes

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def array(self, shape, dtype=None, largest=2**30):
        """Half are flat in places, where a sum lands right beside a whole number."""
        dtype = np.dtype(dtype or self.pick(*self.dtypes))
        if dtype.kind == "f":
            values = 100 * self.rng.standard_normal(shape)
        else:
            limits = np.iinfo(dtype)
            values = self.rng.integers(
                max(limits.min, -largest), min(limits.max, largest), shape, endpoint=True
            )
        if self.pick(True, False):
            values = np.where(self.rng.random(shape) < 0.9, values.flat[0], values)
        return values.astype(dtype)

    def picture(self, rank=None, dtype=None):
        rank = rank or self.pick(1, 2, 2, 2, 3)
        return self.array(
            [self.pick(1, 2, 3, 5, 8, 13, 18, 37 if rank < 3 else 4) for _ in range(rank)], dtype
        )

    def common(self, x):
        options = {"mode": self.pick(*MODES), "cval": self.pick(0.0, 7.0, 7.0, 2.5, -3.0)}
        return options | ({"output": np.dtype(self.pick(*self.dtypes))} if self.between(0, 3) == 0 else {})

    def axes(self, x):
        """The option, and how many it names."""
        if self.between(0, 2):
            return {}, x.ndim
        axes = self.rng.permutation(x.ndim)[: self.between(1, x.ndim)] - self.pick(0, x.ndim)
        return {"axes": tuple(axes.tolist())}, len(axes)

    def sizes(self, x, count, largest):
        """SciPy reads outside its array if it has to reflect more than four times."""
        shortest = min((n for n in x.shape if n > 1), default=100)
        return tuple(self.between(1, min(largest, 4 * shortest)) for _ in range(count))

    def origin(self, size):
        return self.pick(0, self.between(-(size // 2), (size - 1) // 2))

    def origins(self, sizes, options):
        """SciPy pairs them with the kernel's axes in more than one way, so with `axes` they suit all."""
        if "axes" in options:
            sizes = [min(sizes) - 1 | 1] * len(sizes)
        return tuple(map(self.origin, sizes))

    def weights(self, shape):
        whole, any_ = self.rng.integers(-3, 4, shape), self.rng.standard_normal(shape)
        flat = np.full(shape, 1 / whole.size)
        return self.pick(whole, whole / 4, any_, flat, any_ + np.flip(any_), any_ - np.flip(any_))

    def footprint(self, shape):
        footprint = self.rng.random(shape) < self.pick(0.6, 0.6, 1)
        footprint.flat[self.between(0, footprint.size - 1)] = True
        return footprint


def _with_weights(dice, function, x, weights, options):
    if dice.pick(True, False):
        return Call(
            function, (x, weights.astype(dice.pick(*(d for d in dice.dtypes if d[0] == "f")))), options
        )
    return Call(function, (x,), options | {"weights": weights})


def correlation(dice):
    x = dice.picture()
    options, count = dice.axes(x)
    sizes = dice.sizes(x, count, dice.pick(3, 5, 11 if count < 3 else 4))
    options |= dice.common(x) | {"origin": dice.origins(sizes, options)}
    return _with_weights(
        dice, dice.pick(ndimage.correlate, ndimage.convolve), x, dice.weights(sizes), options
    )


def correlation_1d(dice):
    x, size = dice.picture(), dice.pick(1, 2, 3, 3, 4, 5, 9, 12, 41)
    options = dice.common(x) | {"origin": dice.origin(size), "axis": dice.between(-x.ndim, x.ndim - 1)}
    return _with_weights(
        dice, dice.pick(ndimage.correlate1d, ndimage.convolve1d), x, dice.weights(size), options
    )


def gaussian(dice):
    x = dice.picture()
    options, count = dice.axes(x)
    sigma = dice.pick(1, 0.6, 2.0, 4.5, [dice.pick(0, 0.8, 1.3) for _ in range(count)])
    options |= dice.common(x) | {"sigma": sigma} | dice.pick({}, {"truncate": 2.0}, {"radius": 3})
    function = dice.pick(*[ndimage.gaussian_filter] * 3, ndimage.gaussian_laplace, ndimage.gaussian_filter1d)
    if function is ndimage.gaussian_filter1d:
        options = dice.common(x) | {"sigma": 1.7, "order": dice.between(0, 3), "axis": dice.pick(0, -1)}
    elif function is ndimage.gaussian_filter:
        options |= {"order": dice.pick(0, 0, [dice.between(0, 2) for _ in range(count)])}
        options |= dice.pick({}, {"mode": [dice.pick(*MODES) for _ in range(count)]})
    elif count == x.ndim and np.dtype(options.get("output", x.dtype)).kind != "i":
        function = dice.pick(function, ndimage.gaussian_gradient_magnitude)
    return Call(function, (x,), options)


def derivative(dice):
    x, function = dice.picture(), dice.pick(ndimage.sobel, ndimage.prewitt, ndimage.laplace)
    options = dice.axes(x)[0] if function is ndimage.laplace else {"axis": dice.between(-x.ndim, x.ndim - 1)}
    return Call(function, (x,), options | dice.common(x))


def box(dice):
    x, name = dice.picture(), dice.pick("uniform", "uniform", "minimum", "maximum")
    if dice.between(0, 2) == 0:
        size = dice.pick(1, 2, 3, 8, 17, 45, 140)
        options = {"size": size, "origin": dice.origin(size), "axis": dice.between(-x.ndim, x.ndim - 1)}
        return Call(getattr(ndimage, f"{name}_filter1d"), (x,), options | dice.common(x))
    options, count = dice.axes(x)
    sizes = [dice.pick(1, 2, 3, 4, 5, 21) for _ in range(count)]
    options |= dice.common(x) | {"size": sizes, "origin": list(map(dice.origin, sizes))}
    return Call(getattr(ndimage, f"{name}_filter"), (x,), options)


def _window(dice, x, largest):
    options, count = dice.axes(x)
    sizes = dice.sizes(x, count, largest if count < 3 else 3)
    options |= {"origin": dice.origins(sizes, options)} | dice.common(x)
    return options | dice.pick({"size": sizes}, {"footprint": dice.footprint(sizes)}), sizes


def rank(dice):
    x = dice.picture()
    options, _ = _window(dice, x, dice.pick(3, 4, 6, 9))
    if x.ndim == 1:
        options |= {"origin": options["origin"][0], "cval": 7.0}
        options.pop("output", None)  # SciPy would fill it as if it had the input's dtype
    function, more = dice.pick(
        *[(ndimage.median_filter, {})] * 3,
        (ndimage.percentile_filter, {"percentile": dice.pick(0, 20, 72.5, -10, 100)}),
        (ndimage.rank_filter, {"rank": dice.pick(0, -1)}),
    )
    return Call(function, (x,), options | more)


def grey(dice):
    x = dice.picture()
    options, sizes = _window(dice, x, dice.pick(3, 4, 9))
    if dice.between(0, 2) == 0:
        options.pop("size", None)
        options["structure"] = dice.rng.integers(-8, 9, sizes) / dice.pick(1, 1, 4)
    name = dice.pick("erosion", "dilation", "erosion", "dilation", "opening", "closing")
    return Call(getattr(ndimage, f"grey_{name}"), (x,), options)


def binary(dice):
    shape, name = dice.picture().shape, dice.pick("erosion", "dilation", "opening", "closing")
    x = (dice.rng.random(shape) < dice.pick(0.1, 0.9)).astype(dice.pick(bool, bool, *dice.dtypes))
    options, count = dice.axes(x)
    options |= {"iterations": dice.pick(1, 1, 2, 3), "border_value": dice.pick(0, 1)}
    options |= {"brute_force": dice.pick(False, True)} | dice.pick({}, {"mask": dice.rng.random(shape) < 0.7})
    if dice.between(0, 2):
        sizes = [dice.between(1, dice.pick(3, 8 if count < 3 else 2)) for _ in range(count)]
        options |= {"structure": dice.footprint(sizes), "origin": dice.origins(sizes, options)}
    if max(np.shape(options.get("structure", [0] * 3))) > min(shape):
        options["brute_force"] = True  # or SciPy writes outside its memory
    return Call(getattr(ndimage, f"binary_{name}"), (x,), options)


def _sampling(dice, x):
    return dice.common(x) | {"order": dice.pick(0, 1)}


def _positions(dice, shape, reach):
    """Many lie on a pixel or halfway, or right beside that."""
    halves = dice.rng.integers(-2 * reach, 2 * reach, shape, endpoint=True) / 2
    beside = halves + dice.rng.choice([-1e-6, -1e-14, -1e-17, 0, 1e-14, 1e-6], shape)
    return dice.pick(halves, beside, dice.rng.uniform(-reach, reach, shape))


def mapping(dice):
    x = dice.picture()
    shape = x.ndim, *dice.pick((300,), (17, 9))
    coordinates = _positions(dice, shape, dice.pick(1, 5) * max(x.shape))
    dtype = dice.pick("i2", *(each for each in dice.dtypes if each[0] == "f"))
    return Call(ndimage.map_coordinates, (x, coordinates.astype(dtype)), _sampling(dice, x))


def resampling(dice):
    x = dice.picture()
    options = _sampling(dice, x)
    if dice.pick(True, False):
        factors = dice.pick(2, 0.5, 1, 1.3, [dice.pick(1, 0.75, 3) for _ in x.shape])
        has_grid = options["mode"] not in ("constant", "wrap") and dice.pick(True, False)
        return Call(ndimage.zoom, (x,), options | {"zoom": factors, "grid_mode": has_grid})
    shifts = _positions(dice, x.ndim, dice.pick(2, 30))
    if "f8" in dice.dtypes and dice.pick(True, False):
        return Call(ndimage.shift, (x, shifts), options)
    return Call(ndimage.shift, (x,), options | {"shift": dice.pick(shifts, shifts.tolist(), shifts[0])})


def affine(dice):
    x = dice.picture()
    shape = dice.pick((x.ndim,), (x.ndim, x.ndim), (x.ndim, x.ndim + 1))
    matrix = dice.pick(dice.rng.integers(1, 20, shape) / dice.pick(10, -10), dice.rng.standard_normal(shape))
    if shape[-1] > x.ndim and dice.pick(True, False):
        matrix = np.vstack([matrix, np.eye(x.ndim + 1)[-1]])
    options = _sampling(dice, x) | {"offset": dice.pick(0, 0.3, _positions(dice, x.ndim, 9).tolist())}
    options |= dice.pick({}, {"output_shape": dice.picture(x.ndim).shape})
    if dice.pick(True, False):
        return Call(ndimage.affine_transform, (x, matrix), options)
    return Call(ndimage.affine_transform, (x,), options | {"matrix": matrix})


def convolution(dice):
    function = dice.pick(
        signal.convolve, signal.correlate, signal.convolve2d, signal.correlate2d, signal.fftconvolve
    )
    is_2d, mode = function.__name__.endswith("2d"), dice.pick("full", "same", "valid")
    shape = dice.picture(2 if is_2d else None).shape
    other = [dice.between(1, n if mode == "valid" else 6) for n in shape]
    options = {"mode": mode}
    if is_2d:
        options |= {"boundary": dice.pick("fill", "wrap", "symm"), "fillvalue": dice.pick(0, 3)}
    elif function is not signal.fftconvolve:
        options["method"] = dice.pick("auto", "direct", "fft")
    elif len(shape) > 1 and dice.pick(True, False):
        options["axes"], other[0] = tuple(range(1 - len(shape), 0)), dice.pick(1, shape[0])
    dtype = dice.pick(*dice.dtypes)
    arrays = dice.array(shape, dtype, 1000), dice.array(other, dice.pick(dtype, None), 1000)
    return Call(function, arrays[:: dice.pick(1, 1, -1)], options)


FAMILIES = (
    *(correlation, correlation_1d, gaussian, derivative, box, rank, grey, binary),
    *(mapping, resampling, affine, convolution),
)
