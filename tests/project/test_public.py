"""All that users may rely on. A line here can be added, but once released never changed or removed."""

import inspect
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

import fusegl
from fusegl.backends import protocol
from fusegl.cli import main, options
from fusegl.serve.app import App
from fusegl.serve.coder import Coder
from fusegl.serve.settings import Settings
from fusegl.serve.worker import Worker

ROOT = Path(__file__).parents[2]

MODULES = """
fusegl
    Array
    Device
    DeviceError: FuseGLError
    Explanation
    FuseGLError: Exception
    LimitError: FuseGLError
    Plan
    PrecisionWarning: UserWarning
    Spec(shape, dtype)
    TraceError: FuseGLError
    cache_info()
    clear_caches()
    devices()
    elementwise(parameters, body, name=None)
    export(fn, path, /, *args, **kwargs)
    fori_loop(lo, hi, body, init)
    get_device(spec=None, *, shaders=None)
    grad(fn, argnums=0, has_aux=False)
    jit(fn=None, *, device=None, static_argnames=(), precision=None, fuse=True, fullgraph=None, host_calls=None, flush_to_zero=False)
    jvp(fn, primals=None, tangents=None, has_aux=False)
    kernel(parameters, index, body, *, shape=None, dtype=float32, name=None)
    nn
    scan(step, init, xs=None, length=None)
    to_device(x, device=None)
    value_and_grad(fn, argnums=0, has_aux=False)
    vjp(fn, *primals, has_aux=False)
    vmap(fn, in_axes=0, out_axes=0)
    while_loop(cond, body, init)
fusegl.nn
    attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, *, scale=None, enable_gqa=False)
    avg_pool1d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None)
    avg_pool2d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None)
    avg_pool3d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None)
    batch_norm(input, running_mean, running_var, weight=None, bias=None, training=False, momentum=0.1, eps=1e-05)
    conv1d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
    conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
    conv3d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
    conv_transpose1d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)
    conv_transpose2d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)
    conv_transpose3d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)
    dense(input, weight, bias=None)
    elu(x, alpha=1.0)
    elu_grad(dy, y)
    embedding(input, weight)
    erf(x)
    gelu(x, approximate='none')
    gru_cell(input, hx, w_ih, w_hh, b_ih=None, b_hh=None, *, gate_activation=sigmoid, activation=tanh)
    hard_sigmoid(x)
    hardmax(x)
    layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05)
    leaky_relu(x, negative_slope=0.01)
    linear(x)
    log_softmax(input, dim=-1)
    lstm_cell(input, hx, w_ih, w_hh, b_ih=None, b_hh=None, *, gate_activation=sigmoid, activation=tanh)
    max_pool1d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)
    max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)
    max_pool3d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)
    one_hot(index, n, *, dtype=float32)
    relu(x)
    relu6(x)
    sample(logits, u, temperature=1.0)
    selu(x)
    sigmoid(x)
    silu(x)
    softmax(input, dim=-1)
    softplus(x, beta=1.0, threshold=20.0)
    softsign(x)
    squared_difference(a, b)
    tanh(x)
fusegl.onnx
    Model
    backend
    load(path, *, device=None)
fusegl.onnx.backend
    is_compatible(model, device='CPU', **kwargs)
    prepare(model, device='CPU', **kwargs)
    run_model(model, inputs, device='CPU', **kwargs)
    run_node(node, inputs, device='CPU', outputs_info=None, **kwargs)
    supports_device(device)
fusegl.cli
    main(argv=None)
"""  # noqa: E501

OBJECTS = """
jit(f)
    explain(*args, **kwargs)
    lower(*args, **kwargs)
a jitted method
    explain
    lower
elementwise(...)
    explain(*args, **kwargs)
    lower(*args, **kwargs)
kernel(...)
    explain(*args, **kwargs)
    lower(*args, **kwargs)
Plan
    fused
    graph
    kernels
    profile(*args, **kwargs)
    save(path)
Explanation
    breaks
    plans
    save(path)
explanation.breaks[0]
    count
    line
    reason
    remedy
plan.kernels[0]
    name
    on_host
    source
plan.profile(x)
    break_even
    call
    compile
    download
    kernels
    lines
    plain
    upload
    why_plain
profile.kernels[0]
    gb_per_s
    name
    runs
    seconds
    share
    why_on_host
Array
    T
    all(*args, **kwargs)
    any(*args, **kwargs)
    argmax(*args, **kwargs)
    argmin(*args, **kwargs)
    argpartition(*args, **kwargs)
    argsort(*args, **kwargs)
    astype(*args, **kwargs)
    choose(*args, **kwargs)
    clip(*args, **kwargs)
    compress(*args, **kwargs)
    conj(*args, **kwargs)
    conjugate(*args, **kwargs)
    imag
    real
    copy(*args, **kwargs)
    cumprod(*args, **kwargs)
    cumsum(*args, **kwargs)
    device
    diagonal(*args, **kwargs)
    dot(*args, **kwargs)
    dtype
    fill(*args, **kwargs)
    flatten(order='C')
    from_buffer(buffer, shape, dtype, *, offset=0, device='current')
    from_texture(texture, shape, dtype, *, device='current')
    item(*position)
    itemsize
    max(*args, **kwargs)
    mean(*args, **kwargs)
    min(*args, **kwargs)
    nbytes
    ndim
    nonzero(*args, **kwargs)
    partition(*args, **kwargs)
    prod(*args, **kwargs)
    put(*args, **kwargs)
    ravel(order='C')
    repeat(*args, **kwargs)
    reshape(*args, **kwargs)
    round(*args, **kwargs)
    searchsorted(*args, **kwargs)
    shape
    size
    sort(*args, **kwargs)
    squeeze(*args, **kwargs)
    std(*args, **kwargs)
    sum(*args, **kwargs)
    swapaxes(*args, **kwargs)
    take(*args, **kwargs)
    to_buffer(buffer=None, *, offset=0)
    to_texture(texture=None)
    tolist()
    trace(*args, **kwargs)
    transpose(*args, **kwargs)
    var(*args, **kwargs)
Device
    close()
    closed
    name
    renderer
    shaders
    software
    version
Spec
    dtype
    itemsize
    nbytes
    ndim
    shape
    size
Model
    explain(**inputs)
    inputs
    lower(**inputs)
    outputs
cache_info()
    plans
    programs
    used_bytes
    pooled_bytes
"""

COMMANDS = """
fusegl devices
fusegl export
    TARGET
    -o/--output=
    --precision=
    --flush-to-zero
fusegl inspect
    TARGET
    --device=
    -o/--output=
    --glsl
    --profile
fusegl run
    TARGET
    --device=
    -o/--output=
    --check
fusegl serve
    TARGET...
    --host=127.0.0.1
    --port=8000
    --device=
    --require-gpu
    --max-body=64M
    --max-queue=64
    --max-memory=2G
    --timeout=60
    --report
    --no-token
"""

SERVER = """
routes
    GET /v2
    GET /v2/
    GET /v2/health/live
    GET /v2/health/ready
    GET /metrics
    POST /v2/models/{name}/infer
    GET /v2/models/{name}
    GET /v2/models/{name}/config
    GET /v2/models/{name}/ready
    GET /v2/models/{name}/report
    POST /v2/models/{name}/versions/{version}/infer
    GET /v2/models/{name}/versions/{version}
    GET /v2/models/{name}/versions/{version}/config
    GET /v2/models/{name}/versions/{version}/ready
    GET /v2/models/{name}/versions/{version}/report
metrics
    fusegl_requests_total(code, model): counter
    fusegl_request_seconds(model): histogram
    fusegl_requests_in_flight(): gauge
    fusegl_plans(): gauge
    fusegl_programs(): gauge
    fusegl_used_bytes(): gauge
    fusegl_pooled_bytes(): gauge
"""

PACKAGE = """
variables
    FUSEGL_DEVICE
    FUSEGL_DUMP
    FUSEGL_SHADERS
    FUSEGL_STRICT
    FUSEGL_TOKEN
loggers
    fusegl
extras
    accelerate
    demo
    dev
    glfw
    images
    onnx
    serve
scripts
    fusegl
entry points in fusegl.backends
    egl
    glfw
    current
a plug-in's backend
    count(self)
    open(self, index)
a plug-in's context
    address_of(self, name)
    close(self)
"""


def shown(value):
    return getattr(value, "__name__", None) or repr(value)


class Default(str):
    __repr__ = str.__str__


def signature(function):
    """Without annotations, which a caller doesn't depend on."""
    parameters = [
        each.replace(
            annotation=each.empty,
            default=each.empty if each.default is each.empty else Default(shown(each.default)),
        )
        for each in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def described(name, value):
    if inspect.isclass(value) and issubclass(value, Exception):
        return f"{name}: {', '.join(map(shown, value.__bases__))}"
    # Of the classes, users make only Specs themselves.
    return name + signature(value) if inspect.isroutine(value) or value is fusegl.Spec else name


def exports(module):
    return [described(name, getattr(module, name)) for name in module.__all__]


def members(value):
    return [described(name, getattr(value, name)) for name in dir(value) if not name.startswith("_")]


def modules():
    return {
        module.__name__: exports(module) for module in (fusegl, fusegl.nn, fusegl.onnx, fusegl.onnx.backend)
    } | {"fusegl.cli": [described("main", main)]}


def objects():
    x = np.ones(3, np.float32)
    jitted = fusegl.jit(np.negative)
    plan = jitted.lower(x)
    profile = plan.profile(x)
    explanation = fusegl.jit(np.unique, fullgraph=False).explain(x)
    layer = type("Layer", (), {"forward": fusegl.jit(lambda self, x: x)})()
    return {
        "jit(f)": members(jitted),
        "a jitted method": [name for name in vars(layer.forward) if not name.startswith("_")],
        "elementwise(...)": members(fusegl.elementwise("a", "return a;")),
        "kernel(...)": members(fusegl.kernel("a[n]", "i", "return a(i);")),
        "Plan": members(plan),
        "Explanation": members(explanation),
        "explanation.breaks[0]": members(explanation.breaks[0]),
        "plan.kernels[0]": members(plan.kernels[0]),
        "plan.profile(x)": members(profile),
        "profile.kernels[0]": members(profile.kernels[0]),
        "Array": members(fusegl.to_device(x)),
        "Device": members(fusegl.get_device()),
        "Spec": members(fusegl.Spec(3, "float32")),
        "Model": members(fusegl.onnx.load(ROOT / "tests/onnx/models/keras_dense.onnx")),
        "cache_info()": [*vars(fusegl.cache_info())],
    }


def commands():
    parsers = options._parser()._actions[-1].choices
    return {f"fusegl {name}": [*map(flag, parser._actions[1:])] for name, parser in parsers.items()}


def flag(action):
    """One that takes a value ends in `=` and its default."""
    words = "/".join(action.option_strings) or action.metavar + "..." * (action.nargs == "+")
    takes_value = action.option_strings and action.nargs != 0
    default = "" if action.default is None else action.default
    return f"{words}={default}" if takes_value else words


def server():
    settings = Settings("127.0.0.1", 0, 1, 1, 1, 1, report=True, no_token=False, token=None)
    app = App(settings, Worker(dict, 1), Coder(settings))
    routes, metrics = app._router.routes, app._metrics
    metrics.record("model", 200, 1.0)
    return {
        "routes": [f"{'/'.join(sorted(route.methods - {'HEAD'}))} {route.path}" for route in routes],
        "metrics": [
            f"{each.samples[0].name.removesuffix('_bucket')}"
            f"({', '.join(sorted(each.samples[0].labels.keys() - {'le'}))}): {each.type}"
            for each in metrics.registry.collect()
            if not each.name.startswith("process_")
        ],
    }


def package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    source = "".join(path.read_text() for path in Path(fusegl.__file__).parent.rglob("*.py"))
    return {
        "variables": sorted(set(re.findall(r"""["'](FUSEGL_\w+)["']""", source))),
        # `library` stands for the decoders' own loggers, which fusegl only listens to.
        "loggers": sorted(set(re.findall(r"getLogger\(\"?(.*?)\"?\)", source)) - {"library"}),
        "extras": [*project["optional-dependencies"]],
        "scripts": [*project["scripts"]],
        **{f"entry points in {group}": [*names] for group, names in project["entry-points"].items()},
        "a plug-in's backend": members(protocol.Backend),
        "a plug-in's context": members(protocol.Context),
    }


TABLES = {modules: MODULES, objects: OBJECTS, commands: COMMANDS, server: SERVER, package: PACKAGE}


def read(table):
    """The indented lines under each heading."""
    blocks = (block.splitlines() for block in re.split(r"\n(?=\S)", table.strip()))
    return {heading: [line.strip() for line in lines] for heading, *lines in blocks}


@pytest.mark.parametrize("find", TABLES)
def test_nothing_is_removed_changed_or_added(find):
    def flat(groups):
        return {f"{heading}: {line}" for heading, lines in groups.items() for line in ("", *lines)}

    assert flat(find()) == flat(read(TABLES[find]))


@pytest.mark.parametrize("find", TABLES)
def test_every_name_is_in_the_docs(find):
    text = "".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    groups = read(TABLES[find])
    groups.pop("fusegl.onnx.backend", None)  # ONNX documents that interface
    # The docs describe a layer once, for two dimensions.
    lines = (re.sub(r"[13]d\(", "2d(", line) for lines in groups.values() for line in lines)
    names = {name for line in lines for name in re.findall(r"[\w-]+", re.split(r"[(:=]", line)[0])}
    unnamed = {"Model", "TARGET"}  # "the model" and "a target"
    assert names - unnamed - set(re.findall(r"[\w-]+", code)) == set()
