// Pictures come in and go out on the GPU: bytes, or floats from 0 to 1, with 1, 3 or 4 channels.

const HEAD = `#version 300 es
precision highp float; precision highp int; precision highp sampler2D; precision highp usampler2D;
uniform int launch[5];
`;
const LAYOUT =
  "int width = launch[0], height = launch[1], channels = launch[2], bytes = launch[3], row = launch[4]";
const COVER = `${HEAD}void main() { gl_Position = vec4(4.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1) - 1.0, 0, 1); }`;
// Grey is weighted as Pillow does it.
const PACK = `${HEAD}uniform sampler2D picture; out uvec4 words;
void main() {
  ${LAYOUT}, count = 16 / bytes, first = (int(gl_FragCoord.y) * row + int(gl_FragCoord.x)) * count;
  words = uvec4(0);
  for (int i = 0; i < count; i++) {
    int pixel = (first + i) / channels;
    uvec4 rgba = uvec4(texelFetch(picture, ivec2(pixel % width, pixel / width), 0) * 255.0 + 0.5);
    uint value = rgba[(first + i) % channels];
    if (channels == 1) value = (rgba.r * 19595u + rgba.g * 38470u + rgba.b * 7471u + 32768u) >> 16;
    if (bytes == 4) value = floatBitsToUint(float(value) / 255.0);
    words |= uvec4(equal(ivec4(i * bytes / 4), ivec4(0, 1, 2, 3))) * (value << (i * bytes % 4 * 8));
  }
}`;
const SHOW = `${HEAD}uniform usampler2D picture; out vec4 colour;
void main() {
  ${LAYOUT}, first = ((height - 1 - int(gl_FragCoord.y)) * width + int(gl_FragCoord.x)) * channels;
  vec4 rgba = vec4(1);
  for (int i = 0; i < max(channels, 3); i++) {
    int at = (first + i % channels) * bytes;
    uint word = texelFetch(picture, ivec2(at / 16 % row, at / 16 / row), 0)[at / 4 % 4];
    rgba[i] = bytes == 4 ? clamp(uintBitsToFloat(word), 0.0, 1.0) : float(word >> (at % 4 * 8) & 255u) / 255.0;
  }
  colour = vec4(rgba.rgb * rgba.a, rgba.a);
}`;

// Its width, height, channels and bytes for each; or nothing, if it can't be a picture.
export function pictureLayout({ shape, dtype }) {
  const [height, width, channels = 1, ...more] =
    shape.length === 4 && shape[0] === 1 ? shape.slice(1) : shape;
  const bytes = { uint8: 1, float32: 4 }[dtype];
  if (bytes && width && height && [1, 3, 4].includes(channels) && !more.length) {
    return [width, height, channels, bytes];
  }
}

// Of an image, a canvas, a video or the like.
export function pictureSize(source) {
  const width = source?.naturalWidth ?? source?.videoWidth ?? source?.displayWidth ?? source?.width;
  const height = source?.naturalHeight ?? source?.videoHeight ?? source?.displayHeight ?? source?.height;
  if (typeof width === "number") return [width, height];
}

function drawPicture(device, fragment, texture, layout, buffer, target) {
  const gl = device.gl;
  const [launch] = device.prepare(
    device.program(COVER, fragment),
    ["picture"],
    [texture],
    target && [target],
  );
  gl.uniform1iv(launch, [...layout, buffer.width]);
  gl.viewport(0, 0, target?.width ?? layout[0], target?.height ?? layout[1]);
  gl.drawArrays(gl.TRIANGLES, 0, 3);
}

// WebGL takes a bitmap's colours as they are, and they may have been multiplied by alpha.
function straight(source) {
  if (!(source instanceof ImageBitmap)) return source;
  const canvas = new OffscreenCanvas(source.width, source.height);
  canvas.getContext("2d").drawImage(source, 0, 0);
  return canvas;
}

export function uploadPicture(device, source, layout) {
  const gl = device.gl;
  const [width, height, channels, bytes] = layout;
  device.pictures[layout] ??= device.newTexture(gl.RGBA8, width, height);
  device.bind(0, device.pictures[layout]);
  gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, gl.RGBA, gl.UNSIGNED_BYTE, straight(source));
  const buffer = device.allocate(width * height * channels * bytes);
  drawPicture(device, PACK, device.pictures[layout], layout, buffer, buffer);
  return buffer;
}

export function showPicture(device, buffer, array, canvas) {
  const own = device.gl.canvas;
  const layout = pictureLayout(array);
  if (!layout) throw new TypeError(`${array.dtype}[${array.shape}] is no picture`);
  if (!canvas?.getContext) throw new TypeError("draw takes a canvas");
  if (device.isBorrowed && canvas !== own) {
    throw new Error("a page's own context can draw only to its own canvas");
  }
  const [width, height] = layout;
  for (const each of [own, canvas]) {
    if (each.width !== width || each.height !== height) Object.assign(each, { width, height });
  }
  drawPicture(device, SHOW, buffer.texture, layout, buffer);
  if (canvas === own) return;
  const context = canvas.getContext("2d");
  if (!context) throw new Error("the canvas's context must be 2d");
  context.clearRect(0, 0, width, height);
  context.drawImage(own, 0, 0);
}
