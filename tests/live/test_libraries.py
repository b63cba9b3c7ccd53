"""Public functions of other packages, decorated as they are, under the default options."""

import copy

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import colors
from scipy import (
    cluster,
    constants,
    fft,
    integrate,
    interpolate,
    linalg,
    ndimage,
    optimize,
    signal,
    sparse,
    spatial,
    special,
    stats,
)
from scipy.spatial import distance
from skimage import color, exposure, feature, filters, measure, morphology, restoration, transform, util
from skimage import metrics as image_metrics
from sklearn import decomposition, metrics, preprocessing
from sklearn.utils import extmath

from tests.helpers import has_doubles
from tests.live.helpers import assert_alike, jit_ordinarily

pytestmark = [pytest.mark.filterwarnings("default"), pytest.mark.underflows]

random = np.random.default_rng(0).random
X, Y, W = random((3, 300_000)) + 0.1
X, Y, W = X.copy(), Y.copy(), W.copy()
P, Q = X / X.sum(), Y / Y.sum()
GRAY, OTHER, RGB = random((512, 512)), random((512, 512)), random((320, 320, 3))
RGBA, LAB, OTHER_LAB = random((320, 320, 4)), color.rgb2lab(RGB), color.rgb2lab(RGB[::-1])
TABLE, POINTS, SQUARE = random((5000, 64)) + 0.1, random((500, 16)), random((200, 200))
SPOTS, LABELS = GRAY > 0.6, (X > 0.6).astype(int)
FRAME = pd.DataFrame(TABLE, index=np.arange(5000) * 2, columns=[f"c{i}" for i in range(64)])
FIELD = xr.DataArray(GRAY, dims=("y", "x"), coords={"x": np.arange(512) / 2}, name="height")
SPARSE = sparse.csr_array(np.where(GRAY > 0.9, GRAY, 0))
VIRIDIS = matplotlib.colormaps["viridis"]

# Their time goes into NumPy's elementwise ops and reductions, to judge by their source.
ARITHMETIC = {
    "softmax": (special.softmax, TABLE, 1),
    "log_softmax": (special.log_softmax, TABLE, 1),
    "logsumexp": (special.logsumexp, TABLE, 1),
    "zscore": (stats.zscore, TABLE),
    "gzscore": (stats.gzscore, TABLE),
    "zmap": (stats.zmap, X, Y),
    "skew": (stats.skew, TABLE),
    "kurtosis": (stats.kurtosis, TABLE),
    "moment": (stats.moment, TABLE, 4),
    "gmean": (stats.gmean, TABLE),
    "hmean": (stats.hmean, TABLE),
    "pmean": (stats.pmean, TABLE, 3),
    "variation": (stats.variation, TABLE),
    "sem": (stats.sem, TABLE),
    "circmean": (stats.circmean, X),
    "circvar": (stats.circvar, X),
    "pearsonr": (stats.pearsonr, X, Y),
    "norm.pdf": (stats.norm.pdf, X),
    "simpson": (integrate.simpson, TABLE, np.cumsum(TABLE, 1)),
    "trapezoid": (integrate.trapezoid, X, Y),
    "rosen": (optimize.rosen, X),
    "rosen_der": (optimize.rosen_der, X),
    "rosen_hess_prod": (optimize.rosen_hess_prod, X, Y),
    "gausspulse": (signal.gausspulse, X, 2),
    "chirp": (signal.chirp, X, 1, 1, 5),
    "gauss_spline": (signal.gauss_spline, X, 3),
    "canberra": (distance.canberra, X, Y),
    "braycurtis": (distance.braycurtis, X, Y),
    "minkowski_distance": (spatial.minkowski_distance, TABLE, TABLE[::-1], 3),
    "whiten": (cluster.vq.whiten, TABLE),
    "rgb2hsv": (color.rgb2hsv, RGB),
    "hsv2rgb": (color.hsv2rgb, RGB),
    "rgb2xyz": (color.rgb2xyz, RGB),
    "rgb2lab": (color.rgb2lab, RGB),
    "lab2rgb": (color.lab2rgb, LAB),
    "rgb2luv": (color.rgb2luv, RGB),
    "lab2lch": (color.lab2lch, LAB),
    "rgba2rgb": (color.rgba2rgb, RGBA),
    "deltaE_cie76": (color.deltaE_cie76, LAB, OTHER_LAB),
    "deltaE_ciede94": (color.deltaE_ciede94, LAB, OTHER_LAB),
    "deltaE_ciede2000": (color.deltaE_ciede2000, LAB, OTHER_LAB),
    "deltaE_cmc": (color.deltaE_cmc, LAB, OTHER_LAB),
    "adjust_gamma": (exposure.adjust_gamma, GRAY, 0.7),
    "adjust_log": (exposure.adjust_log, GRAY),
    "adjust_sigmoid": (exposure.adjust_sigmoid, GRAY),
    "rescale_intensity": (exposure.rescale_intensity, GRAY),
    "denoise_tv_chambolle": (restoration.denoise_tv_chambolle, GRAY, 0.1, 2e-4, 4),
    "mean_squared_error of images": (image_metrics.mean_squared_error, GRAY, OTHER),
    "normalized_root_mse": (image_metrics.normalized_root_mse, GRAY, OTHER),
    "r2_score": (metrics.r2_score, X, Y),
    "mean_absolute_percentage_error": (metrics.mean_absolute_percentage_error, X, Y),
    "mean_squared_log_error": (metrics.mean_squared_log_error, X, Y),
    "mean_gamma_deviance": (metrics.mean_gamma_deviance, X, Y),
    "mean_pinball_loss": (metrics.mean_pinball_loss, X, Y),
    "explained_variance_score": (metrics.explained_variance_score, X, Y),
    "sklearn's softmax": (extmath.softmax, TABLE),
    "hsv_to_rgb": (colors.hsv_to_rgb, RGB),
    "rgb_to_hsv": (colors.rgb_to_hsv, RGB),
    "blend_soft_light": (colors.LightSource().blend_soft_light, RGB, RGB[..., :1]),
    "blend_overlay": (colors.LightSource().blend_overlay, RGB, RGB[..., :1]),
    "hillshade": (colors.LightSource().hillshade, GRAY),
}
# Theirs goes into compiled code, sorting, matrix products, masked arrays or a single op.
OTHERS = {
    "entropy": (stats.entropy, P, Q),
    "rankdata": (stats.rankdata, X),
    "iqr": (stats.iqr, X),
    "describe": (stats.describe, TABLE),
    "ttest_ind": (stats.ttest_ind, TABLE, TABLE[::2]),
    "linregress": (stats.linregress, X, Y),
    "trim_mean": (stats.trim_mean, X, 0.1),
    "median_abs_deviation": (stats.median_abs_deviation, TABLE),
    "wasserstein_distance": (stats.wasserstein_distance, X, Y),
    "erf": (special.erf, X),
    "cumulative_trapezoid": (integrate.cumulative_trapezoid, X),
    "convert_temperature": (constants.convert_temperature, X, "C", "K"),
    "pchip_interpolate": (interpolate.pchip_interpolate, np.cumsum(X), Y, W),
    "detrend": (signal.detrend, TABLE),
    "fftconvolve": (signal.fftconvolve, GRAY, SQUARE[:9, :9]),
    "welch": (signal.welch, X),
    "hilbert": (signal.hilbert, X),
    "savgol_filter": (signal.savgol_filter, X, 11, 3),
    "wiener": (signal.wiener, GRAY),
    "sawtooth": (signal.sawtooth, 20 * X),
    "dct": (fft.dct, TABLE),
    "expm": (linalg.expm, SQUARE / 100),
    "solve": (linalg.solve, SQUARE + 10 * np.eye(200), SQUARE),
    "gaussian_filter": (ndimage.gaussian_filter, GRAY, 2),
    "gaussian_gradient_magnitude": (ndimage.gaussian_gradient_magnitude, GRAY, 2),
    "laplace": (ndimage.laplace, GRAY),
    "label": (ndimage.label, SPOTS),
    "center_of_mass": (ndimage.center_of_mass, GRAY),
    "distance_transform_edt": (ndimage.distance_transform_edt, SPOTS),
    "cdist": (distance.cdist, POINTS, POINTS),
    "cosine": (distance.cosine, X, Y),
    "jensenshannon": (distance.jensenshannon, P, Q),
    "rgb2gray": (color.rgb2gray, RGB),
    "rgb2hed": (color.rgb2hed, RGB),
    "equalize_hist": (exposure.equalize_hist, GRAY),
    "match_histograms": (exposure.match_histograms, GRAY, OTHER),
    "sobel": (filters.sobel, GRAY),
    "unsharp_mask": (filters.unsharp_mask, GRAY),
    "threshold_otsu": (filters.threshold_otsu, GRAY),
    "threshold_sauvola": (filters.threshold_sauvola, GRAY),
    "corner_harris": (feature.corner_harris, GRAY),
    "canny": (feature.canny, GRAY),
    "moments": (measure.moments, GRAY),
    "block_reduce": (measure.block_reduce, GRAY),
    "dilation": (morphology.dilation, GRAY),
    "resize": (transform.resize, GRAY, (200, 300)),
    "integral_image": (transform.integral_image, GRAY),
    "img_as_ubyte": (util.img_as_ubyte, GRAY),
    "structural_similarity": (
        image_metrics.structural_similarity,
        *(util.img_as_ubyte(GRAY), util.img_as_ubyte(OTHER)),
    ),
    "scale": (preprocessing.scale, TABLE),
    "minmax_scale": (preprocessing.minmax_scale, TABLE),
    "normalize": (preprocessing.normalize, TABLE),
    "binarize": (preprocessing.binarize, TABLE),
    "StandardScaler.transform": (preprocessing.StandardScaler().fit(TABLE).transform, TABLE),
    "PCA.transform": (decomposition.PCA(4).fit(TABLE).transform, TABLE),
    "rbf_kernel": (metrics.pairwise.rbf_kernel, POINTS),
    "cosine_similarity": (metrics.pairwise.cosine_similarity, POINTS),
    "log_loss": (metrics.log_loss, LABELS, Y / 1.2),
    "roc_auc_score": (metrics.roc_auc_score, LABELS, Y),
    "viridis": (VIRIDIS, GRAY),
    "viridis as bytes": (VIRIDIS, GRAY, 0.5, True),
    "LogNorm": (colors.LogNorm(0.1, 1.1), X),
    "shade": (colors.LightSource().shade, GRAY, VIRIDIS),
    "zscore of a frame": (stats.zscore, FRAME),
    "rosen_der of a series": (optimize.rosen_der, pd.Series(X)),
    "a scaler that gives frames": (
        preprocessing.StandardScaler().set_output(transform="pandas").fit(FRAME).transform,
        FRAME,
    ),
    "DataFrame.cumsum": (pd.DataFrame.cumsum, FRAME),
    "erf of a DataArray": (special.erf, FIELD),
    "xarray's where": (xr.where, FIELD > 0.5, FIELD, 0.0),
    "normalize of a sparse array": (preprocessing.normalize, SPARSE),
    "sparse kron": (sparse.kron, SPARSE, SQUARE[:2, :2]),
}
CASES = ARITHMETIC | OTHERS
QUICK = ("rosen_der", "viridis", "erf of a DataArray", "a scaler that gives frames")


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, pd.DataFrame):
        pd.testing.assert_frame_equal(got, want)
    elif isinstance(want, xr.DataArray):
        xr.testing.assert_allclose(got, want)
        assert got.name == want.name
    elif sparse.issparse(want):
        assert_alike(got.toarray(), want.toarray())
    else:
        assert_alike(got, want, 1e-6)


@pytest.fixture(scope="module")
def ran_shaders():
    """By the names of the cases that have passed."""
    return {}


def check(name, plans_run):
    """Returns whether shaders ran."""
    function, *args = CASES[name]
    plain_args, own_args = copy.deepcopy(args), copy.deepcopy(args)
    want = function(*plain_args)
    plans_run.clear()
    assert_same(jit_ordinarily(function)(*own_args), want)
    for pair in zip(own_args, plain_args, strict=True):
        if isinstance(pair[0], np.ndarray):
            assert_alike(*pair)
    return any(not kernel.on_host for plan in plans_run for kernel in plan.compilation.kernels)


@pytest.mark.parametrize("name", QUICK)
def test_a_few(name, plans_run):
    check(name, plans_run)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_function(name, plans_run, shaders_pay, ran_shaders, record_property):
    ran_shaders[name] = check(name, plans_run)
    record_property("ran_shaders", ran_shaders[name])


@pytest.mark.slow
def test_most_of_the_arithmetic_can_run_as_shaders(
    plans_run, shaders_pay, ran_shaders, record_property, capsys
):
    for name in CASES.keys() - ran_shaders.keys():  # another process has had them
        ran_shaders[name] = check(name, plans_run)
    on_host = [name for name in ARITHMETIC if not ran_shaders[name]]
    report = (
        f"{sum(ran_shaders.values())} of {len(CASES)} library functions ran shaders, and "
        f"{len(ARITHMETIC) - len(on_host)} of the {len(ARITHMETIC)} that do arithmetic. Those left: {on_host}"
    )
    record_property("report", report)
    with capsys.disabled():
        print(f"\n{report}")
    assert len(CASES) >= 100
    assert len(on_host) <= len(ARITHMETIC) / 5 or not has_doubles()
