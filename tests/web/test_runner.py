"""The runner: pictures, resident arrays, a page's own context, and its errors."""

import gzip

import numpy as np
import pytest
from PIL import Image

import fusegl
from fusegl.web import bundling
from tests.helpers import few_of, normal
from tests.shaders.test_chains import CHAINS, HARMLESS, operands
from tests.shaders.test_growth import DAMPED, GROWING, hot_spot
from tests.shaders.test_subnormals import SPOILED, unrelated

X = normal(6, 5)
PHOTO = np.random.default_rng(0).integers(256, size=(19, 23, 3), dtype=np.uint8)
NEW_CONTEXT = 'const gl = document.createElement("canvas").getContext("webgl2");'


def test_it_is_under_ten_kilobytes():
    assert len(gzip.compress(bundling.runner().encode())) < 10_000


def test_pictures_come_from_elements_and_go_to_a_canvas(web):
    Image.fromarray(PHOTO).save(web.folder / "photo.png")
    unit, grey = np.float32(PHOTO) / 255, np.asarray(Image.fromarray(PHOTO).convert("L"))
    rgba = np.dstack([PHOTO, np.full_like(grey, 255)])
    name = web.export(lambda *pictures: [each[::-1] for each in pictures], PHOTO, unit, grey, rgba)
    script = """
        const image = Object.assign(new Image(), { src: "/photo.png" });
        await image.decode();
        const canvas = Object.assign(document.createElement("canvas"), { width: 23, height: 19 });
        canvas.getContext("2d").drawImage(image, 0, 0);
        const f = await load(), frame = new VideoFrame(canvas, { timestamp: 0 });
        const sources = [image, canvas, await createImageBitmap(image), frame];
        const results = await f(...sources), drawn = [];
        for (const each of [...results, ...(await f.resident(...sources))]) {
            const shown = new OffscreenCanvas(1, 1);
            each.draw(shown);
            drawn.push(shown.getContext("2d").getImageData(0, 0, shown.width, shown.height).data);
        }
        frame.close();
        f.dispose();
        return [results, drawn];
    """
    results, drawn = web.run(name, script)
    for got, want in zip(results, (PHOTO, unit, grey, rgba), strict=True):
        np.testing.assert_allclose(got, want[::-1], rtol=2e-7, strict=True)
    for got, want in zip(
        drawn, [rgba, rgba, np.dstack([grey, grey, grey, rgba[..., 3]]), rgba] * 2, strict=True
    ):
        np.testing.assert_array_equal(got.reshape(rgba.shape), want[::-1])


def test_a_video_is_a_picture(web):
    script = """
        const canvas = Object.assign(document.createElement("canvas"), { width: 32, height: 16 });
        const context = Object.assign(canvas.getContext("2d"), { fillStyle: "rgb(200 100 50)" });
        const painter = setInterval(() => context.fillRect(0, 0, 32, 16), 10);
        const video = Object.assign(document.createElement("video"), { muted: true });
        video.srcObject = canvas.captureStream();
        await video.play();
        await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
        const f = await load(), result = await f(video);
        clearInterval(painter);
        f.dispose();
        return result;
    """
    got = web.run(web.export(lambda frame: frame[8, 8], fusegl.Spec((16, 32, 3), "uint8")), script)
    np.testing.assert_allclose(got, [200, 100, 50], atol=3)


COUNTING = """
    const alive = new Set(), reads = [];
    for (const kind of ["Texture", "Buffer", "Framebuffer", "VertexArray", "Program", "Shader", "Query"]) {
        const [create, remove] = [gl[`create${kind}`].bind(gl), gl[`delete${kind}`].bind(gl)];
        gl[`create${kind}`] = (...args) => { const made = create(...args); alive.add(made); return made; };
        gl[`delete${kind}`] = (object) => { alive.delete(object); remove(object); };
    }
    const readPixels = gl.readPixels.bind(gl);
    gl.readPixels = (...args) => { reads.push(typeof args[6]); readPixels(...args); };
"""


def test_a_simulation_stays_on_the_gpu_and_takes_no_more_memory(web):
    def step(u, age, rate):
        age += 1
        return u + rate * np.roll(u, 1, 0)

    script = f"""
        {NEW_CONTEXT} {COUNTING}
        const f = await load({{ gl }}), counts = [];
        let u = await f.resident(args[0], args[1].slice(), 0);
        const age = await f.resident(args[1], args[1].slice(), 0);
        reads.length = 0;
        for (let frame = 0; frame < 30; frame++) {{
            const next = await f.resident(u, age, 0.1);
            u.dispose();
            u = next;
            counts.push(alive.size);
        }}
        const during = reads.length, results = [await u.read(), await age.read()];
        f.dispose();
        return [results, during, new Set(counts.slice(3)).size, reads, alive.size];
    """
    zeros = np.zeros_like(X)
    (u, age), during, sizes, reads, left = web.run(web.export(step, X, zeros, 0.5), script, X, zeros)
    want = X
    for _ in range(30):
        want = step(want, zeros, np.float32(0.1))
    np.testing.assert_allclose((u, age), (want, zeros), rtol=1e-5)
    assert (during, sizes, left) == (0, 1, 0)
    assert reads == ["number"] * 2  # into a buffer, which doesn't wait for the GPU


def test_two_functions_share_a_context(web):
    script = """
        const first = await load(), second = await load({ gl: first.gl });
        const y = await second.resident(await first.resident(args[0]));
        first.dispose();
        y.draw(new OffscreenCanvas(1, 1));
        const result = await second(y);
        second.dispose();
        return [result, first.gl.isContextLost()];
    """
    got, is_freed = web.run(web.export(lambda x: 2 * x, X), script, X)
    np.testing.assert_array_equal(got, 8 * X)
    assert is_freed


def test_a_bitmaps_colours_are_not_multiplied_by_alpha(web):
    script = """
        const f = await load(), pixel = new ImageData(Uint8ClampedArray.of(200, 100, 50, 128), 1);
        try { return await f(await createImageBitmap(pixel)); } finally { f.dispose(); }
    """
    got = web.run(web.export(np.ravel, fusegl.Spec((1, 1, 4), "uint8")), script)
    np.testing.assert_allclose(got, [200, 100, 50, 128], atol=1)


def test_calls_may_overlap(web):
    def halved(x):
        return fusegl.while_loop(lambda x: abs(x).max() > 1, lambda x: x / 2, x)

    script = """
        const f = await load(), calls = args.map((each) => f(each));
        args[0].fill(0);
        try { return await Promise.all(calls); } finally { f.dispose(); }
    """
    np.testing.assert_array_equal(
        web.run(web.export(halved, X), script, X * 9, X * 99), [halved(X * 9), halved(X * 99)]
    )


def test_a_pages_own_context_is_left_as_it_was(web):
    script = f"""
        {NEW_CONTEXT}
        for (const name of ["BLEND", "SCISSOR_TEST", "RASTERIZER_DISCARD", "CULL_FACE", "DEPTH_TEST"])
            gl.enable(gl[name]);
        gl.cullFace(gl.FRONT_AND_BACK); gl.scissor(0, 0, 1, 1); gl.viewport(1, 2, 3, 4);
        gl.colorMask(true, false, false, true);
        for (const name of ["PACK_ROW_LENGTH", "UNPACK_SKIP_ROWS", "UNPACK_FLIP_Y_WEBGL"])
            gl.pixelStorei(gl[name], 1);
        for (const name of ["PIXEL_PACK_BUFFER", "PIXEL_UNPACK_BUFFER"])
            gl.bindBuffer(gl[name], gl.createBuffer());
        gl.bindFramebuffer(gl.FRAMEBUFFER, gl.createFramebuffer());
        gl.bindVertexArray(gl.createVertexArray());
        for (const unit of [0, 1, 5]) {{
            gl.activeTexture(gl.TEXTURE0 + unit); gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
            gl.bindSampler(unit, gl.createSampler());
        }}
        const kinds = [/BINDING$/, /^(UN)?PACK_/, /^CURRENT_PROGRAM/, /^VIEWPORT/, /^ACTIVE_TEXTURE/,
            /^COLOR_WRITEMASK/, /^BLEND$/, /_TEST$/, /DISCARD$/, /^CULL_FACE$/];
        const names = Object.keys(WebGL2RenderingContext.prototype)
            .filter((name) => kinds.some((kind) => kind.test(name)) && !/ATTRIB|BLOCK/.test(name));
        const state = () => [5, 0, 1, 5].flatMap((unit, i) => {{
            if (i) gl.activeTexture(gl.TEXTURE0 + unit);
            return names.map((name) => gl.getParameter(gl[name])).map((each) => each?.join?.() ?? each);
        }});
        const before = state(), isSame = [];
        const compare = () => isSame.push(state().every((each, i) => each === before[i]));
        const f = await load({{ gl }});
        compare();
        const pending = f(...args);
        compare();
        const result = await pending;
        compare();
        f.dispose();
        compare();
        return [result, isSame, gl.getError(), gl.isContextLost()];
    """
    indices = np.int32([4, 0, 2])

    def function(x, indices):
        x[indices, 1] = 5
        return x @ x.T

    got, is_same, error, is_lost = web.run(web.export(function, X, indices), script, X, indices)
    np.testing.assert_allclose(got, function(X.copy(), indices), rtol=1e-5)
    assert (is_same, error, is_lost) == ([True] * 4, 0, False)


def picked(x, indices, scale, mode="wrap"):
    x += 1 / scale
    return x[indices]


BAD_CALLS = {
    "f(x, indices)": "picked takes (x, indices, scale), and was given 2 arguments",
    "f(x.subarray(1), indices, 1)": "x must be float32[6,5], of length 30, and is of length 29",
    "f(Float64Array.from(x), indices, 1)": "x must be a Float32Array, and is Float64Array",
    "f([...x], indices, 1)": "x must be a Float32Array, and is Array",
    "f(x, new Int32Array(2), 1)": "indices must be a BigInt64Array, and is Int32Array",
    "f({ data: x, shape: [5, 6] }, indices, 1)": "x must be float32[6,5], and is [5,6]",
    "f(new ImageData(4, 4), indices, 1)": "x must be a picture of 5 by 6, and is 4 by 4",
    "f(x, indices, '1')": "scale must be a number, and is String",
    "f(x, indices, 1, 'clip')": 'mode must be "wrap", as it was at the export, and is clip',
    "f(x, new BigInt64Array(x.buffer, 8, 2), 1)": "x is written to, and shares memory with another argument",
    "f(x.slice(), indices, 1).then((y) => y.draw(null))": "draw takes a canvas",
    "f(x, indices, 0)": "gives Infinity",
    "f(x, BigInt64Array.of(0n, 6n), 1)": "out of bounds for axis 0 with size 6\n  at test_runner.py:",
    "f.resident(x, BigInt64Array.of(0n, -7n), 1)": "IndexError",
    "f.resident(x.slice(), indices, 1).then((y) => (y.dispose(), y.read()))": "array has been disposed",
    "f(x.slice(), indices, 1, 'wrap').then((y) => (f.dispose(), y.draw()))": "function has been disposed",
}


def test_a_bad_call_names_its_cause_and_changes_nothing(web):
    indices = np.array([1, 2])
    attempts = ", ".join(f"await failure(() => {call})" for call in BAD_CALLS)
    script = f"const f = await load(), [x, indices] = args; return [[{attempts}], x];"
    messages, x = web.run(web.export(picked, X, indices, 2.0, mode="wrap"), script, X, indices)
    for got, want in zip(messages, BAD_CALLS.values(), strict=True):
        assert want in got
    np.testing.assert_array_equal(x, X.ravel())


@pytest.fixture(scope="module")
def doubled(_site):
    return _site.export(lambda x: 2 * x, fusegl.Spec(1 << 15, "float32"))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            """const real = HTMLCanvasElement.prototype.getContext;
            HTMLCanvasElement.prototype.getContext = () => null;
            try { await load(); } finally { HTMLCanvasElement.prototype.getContext = real; }""",
            "no WebGL2",
        ),
        (
            'await load({ gl: document.createElement("canvas").getContext("webgl") });',
            "must be a WebGL2 context",
        ),
        (
            """const real = gl.getParameter.bind(gl);
            gl.getParameter = (name) => (name === gl.MAX_TEXTURE_SIZE ? 1024 : real(name));
            await (await load({ gl }))(x);""",
            "2048 by 4, past this device's limit of 1024",
        ),
        (
            """const f = await load({ gl }), call = f(x);
            gl.getExtension("WEBGL_lose_context").loseContext();
            await call;""",
            "context is lost",
        ),
        (
            """const f = await load({ gl }), loser = gl.getExtension("WEBGL_lose_context");
            const event = (name) => new Promise((resolve) =>
                gl.canvas.addEventListener(name, (e) => { e.preventDefault(); setTimeout(resolve); }));
            const [lost, restored] = [event("webglcontextlost"), event("webglcontextrestored")];
            loser.loseContext(); await lost; loser.restoreContext(); await restored;
            await f(x);""",
            "context is lost",
        ),
        (
            """const real = gl.shaderSource.bind(gl);
            gl.shaderSource = (shader, source) =>
                real(shader, source.replaceAll("> 0x7f800000", "> 0x7fffffff"));
            await load({ gl });""",
            "fails the self-test in float32: NaN in",
        ),
        ("gl.drawArrays = () => {}; await load({ gl });", "doesn't run it"),
    ],
    ids=["no WebGL2", "WebGL 1", "a small limit", "lost", "restored", "a faulty driver", "an idle driver"],
)
def test_a_device_that_cannot_do_it_says_so(web, doubled, script, message):
    start = f"{NEW_CONTEXT} const x = new Float32Array(1 << 15);"
    assert message in web.run(doubled, f"{start} return failure(async () => {{ {script} }});")


def log_of_weights(x, scale, total):
    total += np.log(np.exp(x) * scale) + np.exp(x[::-1] - 20)
    return total


def test_an_underflow_that_spoils_a_call_throws_and_changes_nothing(web):
    x = np.float32([-1, -2])
    script = """
        const f = await load();
        const outcomes = [];
        for (const [x, scale] of args) {
          const total = new Float32Array([1, 1]);
          const message = await failure(() => f(new Float32Array(x), scale, total));
          outcomes.push([message ?? "", total]);
        }
        f.dispose();
        return outcomes;
    """
    # A true zero alone is harmless, and so is an underflow alone, in whichever order they come.
    usual, zero, tiny, spoiled = ([-1, -2], 1), ([-1, -2], 0), ([-60, -2], 1), ([-90, -2], 1)
    calls = [usual, zero, zero, spoiled, tiny, spoiled, zero, tiny, usual]
    outcomes = web.run(web.export(log_of_weights, x, 1.0, x), script, *calls)
    for call, (message, total) in zip(calls, outcomes, strict=True):
        assert ("an underflow may have changed the result" in message) == (call is spoiled)
        with np.errstate(all="ignore"):
            want = log_of_weights(np.float32(call[0]), call[1], np.ones(2, np.float32))
        np.testing.assert_allclose(total, 1 if call is spoiled else want, atol=1e-5)


@pytest.mark.parametrize(
    "name", few_of(SPOILED, "log of exp", "a matrix product", "scaled up", "counted", "in a loop")
)
def test_no_underflow_goes_unnoticed(web, name):
    x = np.float32([-90, -91])
    script = """
        const f = await load();
        try { return await failure(() => f.resident(...args)); } finally { f.dispose(); }
    """
    assert "underflow" in web.run(web.export(SPOILED[name], x), script, x)


@pytest.mark.parametrize("name", few_of(GROWING, "logistic", "epidemic", "a matrix's powers"))
def test_no_growth_from_an_underflow_goes_unnoticed(web, name):
    x = np.float32([-90, -91])
    script = """
        const f = await load();
        try { return await failure(() => f(...args)); } finally { f.dispose(); }
    """
    assert "underflow" in web.run(web.export(GROWING[name], x), script, x)


@pytest.mark.parametrize("name", few_of(CHAINS, "two factors", "a difference", "matrices", "sums"))
def test_no_chain_from_an_underflow_goes_unnoticed(web, name):
    """It throws each time, and the calls between are right."""
    script = """
        const f = await load();
        const [x, usual, a] = args;
        try {
          const first = await failure(() => f(x, a));
          const between = (await f(usual, a)).data;
          return [first, between, await failure(() => f(x, a))];
        } finally { f.dispose(); }
    """
    x, a = operands(np.float32)
    first, between, last = web.run(web.export(CHAINS[name], x, a), script, x, x + 50, a)
    assert "underflow" in first
    assert "underflow" in last
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(between, np.ravel(CHAINS[name](x + 50, a)), rtol=1e-3)


@pytest.mark.parametrize("name", HARMLESS)
def test_a_chain_that_magnifies_little_spoils_nothing(web, name):
    web.check(HARMLESS[name], np.linspace(0, 12, 64, dtype="f4"), np.full(64, 100, "f4"), atol=0.1)


@pytest.mark.parametrize("name", DAMPED)
def test_tails_that_fade_spoil_nothing(web, name):
    web.check(DAMPED[name], hot_spot(np.float32), atol=1e-5)


def test_flags_that_make_no_pair_spoil_nothing(web):
    web.check(unrelated, np.float32([0, -9.5, 1]), np.float32([2, 3, 4]))
    web.check(unrelated, np.float32([0, -30, 1]), np.float32([2, 1e30, 4]))


def test_flush_to_zero_lets_an_underflow_pass(web):
    x = np.float32([-90, -1])
    flushing = fusegl.jit(lambda x: np.log(np.exp(x)), flush_to_zero=True)
    np.testing.assert_allclose(web.call(web.export(flushing, x), x)[0], [-np.inf, -1], rtol=1e-6)


def test_large_weights_lie_beside_the_module(web):
    weights, x = normal(200, 200), normal(200)
    name = web.export(lambda x: x @ weights, x)
    path = (web.folder / name).with_suffix(".bin")
    assert path.stat().st_size > weights.nbytes > (web.folder / name).stat().st_size
    np.testing.assert_allclose(web.call(name, x)[0], x @ weights, atol=1e-4)
    content = np.frombuffer(path.read_bytes(), np.uint8)
    script = "return failure(() => load({ weights: args[0].buffer }));"
    assert "cut short" in web.run(name, script, content[:-16])
    assert "another export" in web.run(name, script, np.roll(content, 1))
    path.unlink()
    assert "can't fetch the weights" in web.run(name, "return failure(load);")
    web.problems.clear()  # the browser logs the 404
