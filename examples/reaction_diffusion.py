"""Gray-Scott reaction-diffusion, live in a window. The chemicals and their picture never leave the GPU.

    pip install glfw moderngl pillow
    python examples/reaction_diffusion.py

Hold a mouse button to pour in more. Escape quits.
"""

import argparse
import itertools
import sys

import glfw
import moderngl
import numpy as np

import fusegl

VERTEX = """#version 330
out vec2 place;
void main() {
    place = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0;
    gl_Position = vec4(place * 2.0 - 1.0, 0.0, 1.0);
}"""
FRAGMENT = """#version 330
uniform sampler2D picture;
in vec2 place;
out vec4 colour;
void main() { colour = texture(picture, place); }"""

DEEP, EDGE, CREST = np.array([[10, 18, 40, 255], [20, 140, 160, 255], [255, 236, 190, 255]], np.float32)


def laplacian(a):
    return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a


@fusegl.jit
def react(u, v, feed, kill, steps):
    def step(i, chemicals):
        u, v = chemicals
        reaction = u * v * v
        return (
            u + 0.2 * laplacian(u) - reaction + feed * (1 - u),
            v + 0.1 * laplacian(v) + reaction - (feed + kill) * v,
        )

    return fusegl.fori_loop(0, steps, step, (u, v))


@fusegl.jit
def pour(v, x, y):
    along = np.linspace(0, 1, len(v), dtype=np.float32)
    v[(along - x) ** 2 + (along[:, None] - y) ** 2 < 0.02**2] = 0.5


@fusegl.jit
def paint(v):
    level = v[..., None] * 5.5
    colour = DEEP + (EDGE - DEEP) * np.clip(level, 0, 1) + (CREST - EDGE) * np.clip(level - 1, 0, 1)
    return colour.astype(np.uint8)


def open_window(side):
    if not glfw.init():
        sys.exit("error: there is no display to open a window on")
    glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, 3)
    glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, 3)
    glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
    glfw.window_hint(glfw.OPENGL_FORWARD_COMPAT, True)
    window = glfw.create_window(side, side, "Gray-Scott in fusegl", None, None)
    if not window:
        sys.exit("error: no window with OpenGL 3.3 could be opened")
    glfw.make_context_current(window)
    glfw.swap_interval(1)
    return window


def save(screen, size, path):
    from PIL import Image

    pixels = screen.read((0, 0, *size))
    Image.frombytes("RGB", size, pixels).transpose(Image.Transpose.FLIP_TOP_BOTTOM).quantize(64).save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=256, help="cells along a side")
    parser.add_argument("--steps", type=int, default=24, help="steps in a frame")
    parser.add_argument("--feed", type=float, default=0.037)
    parser.add_argument("--kill", type=float, default=0.06)
    parser.add_argument("--frames", type=int, help="quit after so many")
    parser.add_argument("--screenshot", metavar="FILE.png", help="save the last frame")
    options = parser.parse_args()

    window = open_window(512)
    context = moderngl.create_context()
    picture = context.texture((options.size, options.size), 4)
    picture.use()
    screen_filler = context.vertex_array(context.program(vertex_shader=VERTEX, fragment_shader=FRAGMENT), [])

    u = fusegl.to_device(np.ones((options.size, options.size), np.float32), "current")
    v = fusegl.to_device(np.zeros((options.size, options.size), np.float32), "current")
    for x, y in np.random.default_rng(1).random((14, 2)).tolist():
        pour(v, x, y)

    for frame in itertools.count(1):
        glfw.poll_events()
        if glfw.get_mouse_button(window, glfw.MOUSE_BUTTON_LEFT):
            (x, y), (width, height) = glfw.get_cursor_pos(window), glfw.get_window_size(window)
            pour(v, x / width, 1 - y / height)
        u, v = react(u, v, options.feed, options.kill, options.steps)
        paint(v).to_texture(picture)

        size = glfw.get_framebuffer_size(window)
        context.viewport = (0, 0, *size)
        screen_filler.render(vertices=3)
        is_closed = glfw.window_should_close(window) or glfw.get_key(window, glfw.KEY_ESCAPE)
        if is_closed or (options.frames is not None and frame >= options.frames):
            break
        glfw.swap_buffers(window)

    if options.screenshot:
        save(context.screen, size, options.screenshot)
    print(f"{frame} frames on {u.device.renderer}, with {u.device.shaders} shaders")
    glfw.terminate()


if __name__ == "__main__":
    main()
