"""The device "current", and Arrays to and from an application's buffers and textures."""

import copy
import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fusegl
from fusegl import Array
from fusegl.backends import current
from tests.display import display  # noqa: F401
from tests.helpers import assert_same, check, normal
from tests.runtime import host as hosts

ROOT = Path(__file__).parents[2]
GL_33 = {"MESA_GL_VERSION_OVERRIDE": "3.3", "MESA_GLSL_VERSION_OVERRIDE": "330"}
OTHER_HOSTS = {
    "glx": {"TEST_HOST": "glx"},
    "compatibility": {"TEST_HOST": "compatibility"},
    "gl-3.3": {"TEST_HOST": "egl", "TEST_SHADERS": "fragment", **GL_33},
    "es-3.0": {"TEST_HOST": "es", "TEST_SHADERS": "fragment", "MESA_GLES_VERSION_OVERRIDE": "3.0"},
}
DTYPES = ["float32", "float16", "uint8", "int8", "uint16", "int16", "uint32", "int32"]


@pytest.fixture
def host():
    with hosts.host() as application:
        yield application


@pytest.fixture(params=os.environ.get("TEST_SHADERS", "compute fragment").split())
def device(request, host):
    with fusegl.get_device("current", shaders=request.param) as opened:
        yield opened


def pixels(*shape, dtype="uint8"):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


def varied(x, i):
    """Several inputs and outputs, a reduction, and a scatter, which fragment shaders draw as points."""
    y = x * 2 + x[::-1]
    y[i] = -1
    return y, x + 1, x.max()


class TestInAnyHost:
    def test_odd_state_changes_no_answer_and_is_kept(self, host, device):
        device.close()
        host.set_odd_state()
        picture = pixels(5, 7, 4)
        with host.unchanged(), fusegl.get_device("current", shaders=device.shaders) as device:
            for _ in range(2):
                check(varied, normal(20_001), np.array([3, 9000], np.int32), device=device)
            array = copy.deepcopy(fusegl.to_device(picture, device))
            array = Array.from_texture(array.to_texture(), array.shape, array.dtype, device=device)
            array = Array.from_buffer(array.to_buffer(), array.shape, array.dtype, device=device)
            assert_same(np.asarray(array), picture)
            with pytest.raises(IndexError):
                fusegl.jit(varied, device=device)(normal(20_001), np.array([3, 90_000], np.int32))
            with pytest.raises(ValueError, match="height"):
                Array.from_texture(array.to_texture(), (5, 8, 4), np.uint8, device=device)

    def test_the_hosts_next_draw_shows_the_result_and_nothing_is_read_back(self, host, device, monkeypatch):
        gl, picture = device._driver.gl, pixels(5, 7, 4)
        texture = host.prepare_to_draw(picture)
        read_pixels, invert = gl.glReadPixels, fusegl.jit(lambda x: 255 - x[::-1])

        def into_a_buffer(*args):
            assert gl.integer(gl.GL_PIXEL_PACK_BUFFER_BINDING)
            read_pixels(*args)

        monkeypatch.setattr(gl, "glReadPixels", into_a_buffer)
        for method in ("read", "write", "hand_over"):
            monkeypatch.setattr(device._driver.memory, method, None)
        for _ in range(2):
            invert(Array.from_texture(texture, picture.shape, np.uint8, device=device)).to_texture(texture)
            picture = 255 - picture[::-1]
            assert_same(host.draw(), picture)

    @pytest.mark.parametrize("x", [normal(70_001), pixels(3, 7), np.array(2.5), np.zeros((0, 3), bool)])
    def test_buffers(self, x, host, device):
        name = host.buffer(b"abc" + x.tobytes() + b"z")
        array = Array.from_buffer(name, x.shape, x.dtype, offset=3, device=device)
        assert_same(np.asarray(array), x)
        assert array.to_buffer(name, offset=1) == name
        assert host.read_buffer(name) == b"a" + x.tobytes() + (b"abc" + x.tobytes() + b"z")[-3:]
        assert host.read_buffer(array.to_buffer(offset=2))[2:] == x.tobytes()

    def test_textures(self, host, device):
        for dtype in DTYPES:
            for shape in [(3, 5), (2, 1, 1), (3, 7, 2), (5, 3, 3), (67, 129, 4)]:
                x = pixels(*shape, dtype=dtype)
                texture = fusegl.to_device(x, device).to_texture()
                if host.gl.is_es and shape[2:] == (3,):
                    with pytest.raises(fusegl.DeviceError, match="4 channels"):
                        Array.from_texture(texture, shape, dtype, device=device)
                else:
                    assert_same(np.asarray(Array.from_texture(texture, shape, dtype, device=device)), x)

    def test_wrong_objects_are_refused(self, host, device):
        gl, array = host.gl, fusegl.to_device(pixels(2, 3, 4), device)
        buffer, texture = host.buffer(bytes(24)), host.texture(pixels(2, 3, 4))
        gl.glBindTexture(gl.GL_TEXTURE_3D, volume := gl.generate(gl.glGenTextures))
        depth = host.texture(normal(2, 3), "GL_DEPTH_COMPONENT32F", ("GL_DEPTH_COMPONENT", "GL_FLOAT"))
        gl.glBindTexture(gl.GL_TEXTURE_2D, empty := gl.generate(gl.glGenTextures))

        def read(shape, dtype, name=texture):
            return lambda: Array.from_texture(name, shape, dtype, device=device)

        with host.unchanged():
            for error, message, action in [
                (ValueError, "no buffer named 999", lambda: array.to_buffer(999)),
                (ValueError, "no texture named 999", lambda: array.to_texture(999)),
                (ValueError, "not the name", lambda: array.to_texture(-1)),
                (TypeError, "glo", lambda: array.to_buffer("1")),
                (ValueError, "has 24 bytes", lambda: array.to_buffer(buffer, offset=1)),
                (ValueError, "offset -1", lambda: array.to_buffer(offset=-1)),
                (ValueError, "needs 28", lambda: Array.from_buffer(buffer, 7, "f4", device=device)),
                (TypeError, "byte order", lambda: Array.from_buffer(buffer, 2, ">f4", device=device)),
                (TypeError, "not supported", lambda: Array.from_buffer(buffer, 2, "U1", device=device)),
                (ValueError, "not a plain 2-D", lambda: array.to_texture(volume)),
                (ValueError, "no colours", read((2, 3), "f4", depth)),
                (ValueError, "no colours", lambda: array.to_texture(empty)),
                (ValueError, "height, width", read((2, 2, 4), "u1")),
                (ValueError, "height, width", read((3, 3, 4), "u1")),
                (ValueError, "holds 4 channels of uint8", read((2, 3, 4), "f4")),
                (ValueError, "has 1 channel of", read((2, 3), "u1")),
                (ValueError, "1 to 4 channels", read((2, 3, 5), "u1")),
                (TypeError, "can't hold float64", read((2, 3), "f8")),
                (fusegl.LimitError, "side", fusegl.to_device(pixels(1, 70_000), device).to_texture),
            ]:
                with pytest.raises(error, match=message):
                    action()
        gl.glMapBufferRange(gl.GL_ARRAY_BUFFER, 0, 4, gl.GL_MAP_READ_BIT)
        with pytest.raises(fusegl.DeviceError, match="mapped"):
            array.to_buffer(buffer)

    def test_a_pending_error_stays_the_hosts(self, host, device):
        gl = host.gl
        for error, mistake in {
            gl.GL_INVALID_ENUM: lambda: gl.glCullFace(1),
            gl.GL_INVALID_VALUE: lambda: gl.glViewport(0, 0, -1, -1),
            gl.GL_INVALID_OPERATION: gl.glEndTransformFeedback,
        }.items():
            mistake()
            check(np.negative, normal(3), device=device)
            assert [gl.glGetError(), gl.glGetError()] == [error, 0]
        host.prepare_to_draw(pixels(1, 1, 4))
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, gl.generate(gl.glGenFramebuffers))
        gl.glClear(gl.GL_COLOR_BUFFER_BIT)
        with pytest.warns(RuntimeWarning, match="0x0506"):
            fusegl.to_device(normal(3), device)

    def test_queries_and_feedback(self, host, device):
        gl, array = host.gl, fusegl.to_device(normal(3), device)
        host.prepare_to_draw(pixels(1, 1, 4))

        def refused(message):
            with host.unchanged(), pytest.raises(fusegl.DeviceError, match=message):
                np.asarray(array)

        gl.glBeginQuery(gl.GL_ANY_SAMPLES_PASSED, query := gl.generate(gl.glGenQueries))
        if device.shaders == "fragment":
            refused("query")
        else:
            check(np.negative, normal(3), device=device)
        gl.glEndQuery(gl.GL_ANY_SAMPLES_PASSED)
        if not gl.is_es:
            gl.glBeginConditionalRender(query, gl.GL_QUERY_WAIT)
            refused("conditional")
            gl.glEndConditionalRender()
        gl.glBindBufferBase(gl.GL_TRANSFORM_FEEDBACK_BUFFER, 0, host.buffer(bytes(64)))
        gl.glBeginTransformFeedback(gl.GL_POINTS)
        refused("transform feedback")
        gl.glEndTransformFeedback()
        gl.glDeleteProgram(host.program)
        check(np.negative, normal(3), device=device)
        assert not gl.glGetError()

    def test_a_destroyed_context_is_not_taken_for_its_successor(self, monkeypatch):
        find = current._current
        monkeypatch.setattr(current, "_current", lambda: (find()[0], 1))  # a handle that is always reused
        double, arrays = fusegl.jit(lambda x: x * 2, device="current"), []
        for _ in range(4):
            with hosts.host() as host:
                buffers = [host.buffer(b"mine") for _ in range(9)]
                textures = [host.texture(pixels(1, 1, 4)) for _ in range(40)]
                for old in arrays:
                    with pytest.raises(fusegl.DeviceError, match="another OpenGL context"):
                        np.asarray(old)
                    old.device.close()
                arrays = [double(fusegl.to_device(normal(3), "current"))]
                gc.collect(0)
                assert_same(np.asarray(arrays[0]), normal(3) * 2)
                assert [host.read_buffer(name) for name in buffers] == [b"mine"] * 9
                assert all(map(host.gl.glIsTexture, textures))

    def test_closing_deletes_all_of_ours(self, host, device):
        gl, kinds = host.gl, ("Buffer", "Texture", "Program", "Shader", "Query", "Framebuffer", "VertexArray")
        array = fusegl.jit(np.negative)(fusegl.to_device(pixels(2, 2, 4), device))
        texture = array.to_texture()
        device.close()
        left = [(kind, name) for kind in kinds for name in range(99) if getattr(gl, f"glIs{kind}")(name)]
        assert left == [("Texture", texture)]


@pytest.mark.system_driver
@pytest.mark.parametrize("kind", OTHER_HOSTS)
def test_other_hosts(kind, display, tmp_path):
    settings = {"DISPLAY": display, **OTHER_HOSTS[kind]}
    if "TEST_SHADERS" in settings:  # Mesa's cache doesn't tell versions apart
        settings["MESA_SHADER_CACHE_DIR"] = str(tmp_path)
    command = [sys.executable, "-m", "pytest", "-qx", "-pno:cacheprovider", f"{__file__}::TestInAnyHost"]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.system_driver  # moderngl needs desktop OpenGL, which ANGLE isn't
@pytest.mark.parametrize("shaders", ["compute", "fragment"])
def test_moderngl_objects(shaders):
    with hosts.moderngl_context() as context, fusegl.get_device("current", shaders=shaders) as device:
        for kind in ("f1", "f2", "f4", "u1", "u2", "u4", "i1", "i2", "i4", "nu2"):
            for channels in (1, 2, 3, 4):
                x = pixels(3, 5, channels, dtype={"f1": "u1", "nu2": "u2"}.get(kind, kind))
                texture = context.texture((5, 3), channels, x.tobytes(), dtype=kind)
                assert_same(np.asarray(Array.from_texture(texture, x.shape, x.dtype, device=device)), x)
                fusegl.to_device(x[::-1], device).to_texture(texture)
                assert texture.read() == x[::-1].tobytes()
        buffer = context.buffer(normal(9))
        fusegl.jit(np.negative)(Array.from_buffer(buffer, 9, np.float32, device=device)).to_buffer(buffer)
        assert buffer.read() == (-normal(9)).tobytes()
        assert context.error == "GL_NO_ERROR"


def test_barriers_come_before_every_copy(host, device, monkeypatch):
    """llvmpipe hides a missing one, so the calls are recorded."""
    gl, given = device._driver.gl, []
    needs = {
        "glCopyBufferSubData": gl.GL_BUFFER_UPDATE_BARRIER_BIT,
        "glTexSubImage2D": gl.GL_PIXEL_BUFFER_BARRIER_BIT | gl.GL_TEXTURE_UPDATE_BARRIER_BIT,
        "glReadPixels" if gl.is_es else "glGetTexImage": gl.GL_PIXEL_BUFFER_BARRIER_BIT
        | gl.GL_TEXTURE_UPDATE_BARRIER_BIT,
    }
    array = fusegl.to_device(pixels(2, 2), device)
    buffer, texture, barred = array.to_buffer(), array.to_texture(), []
    monkeypatch.setattr(gl, "glMemoryBarrier", given.append)
    for name, bits in needs.items():
        monkeypatch.setattr(gl, name, lambda *args, bits=bits: barred.append(given[-1] & bits == bits))
    for action in (
        array.to_buffer,
        array.to_texture,
        lambda: Array.from_buffer(buffer, 4, "u1", device=device),
        lambda: Array.from_texture(texture, (2, 2), "u1", device=device),
    ):
        given[:], barred[:] = [0], []
        action()
        assert set(barred) == {True}


def test_no_context_or_another(device):
    array = fusegl.to_device(normal(3), device)
    with ThreadPoolExecutor(1) as thread:
        for action in (lambda: np.asarray(array), lambda: fusegl.get_device("current")):
            with pytest.raises(fusegl.DeviceError, match="none is current"):
                thread.submit(action).result()

        def in_another():
            with hosts.host():
                array.to_buffer()

        with pytest.raises(fusegl.DeviceError, match="another OpenGL context"):
            thread.submit(in_another).result()
    assert_same(np.asarray(array), normal(3))


def test_a_device_with_its_own_context_has_no_objects_to_share(host):
    with pytest.raises(fusegl.DeviceError, match="device='current'"):
        fusegl.to_device(normal(3), "egl").to_buffer()
    with pytest.raises(fusegl.DeviceError, match="device='current'"):
        Array.from_buffer(host.buffer(bytes(4)), 1, "f4", device="egl")


def test_a_pickled_array_keeps_its_device(device):
    assert pickle.loads(pickle.dumps(fusegl.to_device(normal(3), device))).device is device


@pytest.mark.system_driver
@pytest.mark.parametrize("shaders", ["compute", "fragment"])
def test_reaction_diffusion(shaders, display, tmp_path):
    command = [sys.executable, ROOT / "examples/reaction_diffusion.py", "--size=64", "--frames=5"]
    settings = {"DISPLAY": display, "FUSEGL_SHADERS": shaders}
    done = subprocess.run(
        [*command, "--screenshot", tmp_path / "shot.png"],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert f"with {shaders} shaders" in done.stdout, done.stderr
    with Image.open(tmp_path / "shot.png") as shot:
        green = np.asarray(shot.convert("RGB"))[..., 1]
    assert green.min() < 30
    assert green.max() > 140
