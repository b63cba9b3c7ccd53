// A WebGL2 context, with the objects that one loaded function has made in it.
//
// An array's bytes lie in an RGBA32UI texture, 16 to a texel, row after row. `refs` counts who holds one.

import { borrow } from "./borrowing.js";

export const TEXEL = 16;
const SIDE = 8192;
// Of a context that a runner has made: how many functions, from any module, are loaded in it.
const USERS = Symbol.for("fusegl.users");

const powerOfTwo = (least) => 2 ** Math.ceil(Math.log2(least));
const pause = () => new Promise((resolve) => setTimeout(resolve));

// As in fusegl/limits.py, which the shaders were compiled for.
function textureSize(bytes) {
  const texels = Math.max(1, Math.ceil(bytes / TEXEL));
  const least = powerOfTwo(Math.ceil(texels / SIDE));
  const width = Math.max(Math.min(2048, powerOfTwo(Math.ceil(texels / 4))), least);
  return [width, Math.ceil(texels / width)];
}

function newContext() {
  const canvas = globalThis.document?.createElement("canvas") ?? new OffscreenCanvas(1, 1);
  const options = { antialias: false, depth: false, powerPreference: "high-performance" };
  const gl = canvas.getContext("webgl2", options);
  if (!gl) throw new Error("this browser has no WebGL2");
  gl.pixelStorei(gl.UNPACK_COLORSPACE_CONVERSION_WEBGL, gl.NONE);
  gl[USERS] = 0;
  return gl;
}

export class Device {
  objects = new Map();
  programs = new Map();
  pictures = {};
  idle = [];
  targets = 0;

  constructor(gl) {
    if (gl !== undefined && !gl?.fenceSync) throw new TypeError("gl must be a WebGL2 context");
    this.gl = gl ?? newContext();
    this.isBorrowed = !(USERS in this.gl);
    if (!this.isBorrowed) this.gl[USERS]++;
    this.requireAlive();
    this.gl.canvas.addEventListener("webglcontextlost", this.onLoss);
    this.vertices = this.create("VertexArray");
    this.drawn = this.create("Framebuffer");
    this.source = this.create("Framebuffer");
  }

  // A context that has been restored has none of its old objects.
  requireAlive() {
    if (this.isDisposed) throw new Error("the function has been disposed of");
    this.isLost ||= this.gl.isContextLost();
    if (this.isLost) throw new Error("the WebGL2 context is lost: load the function again");
  }

  // All of WebGL's calls are made in here.
  use(work) {
    this.requireAlive();
    const undo = this.isBorrowed && borrow(this.gl);
    try {
      return work();
    } finally {
      if (undo) undo();
    }
  }

  onLoss = () => {
    this.isLost = true;
  };

  create(kind, ...args) {
    const object = this.gl[`create${kind}`](...args);
    this.objects.set(object, kind);
    return object;
  }

  delete(object) {
    if (this.objects.has(object) && !this.isLost) this.gl[`delete${this.objects.get(object)}`](object);
    this.objects.delete(object);
  }

  dispose() {
    for (const object of this.objects.keys()) this.delete(object);
    this.gl.canvas.removeEventListener("webglcontextlost", this.onLoss);
    const isLast = !this.isBorrowed && !this.isDisposed && --this.gl[USERS] === 0;
    if (isLast) this.gl.getExtension("WEBGL_lose_context")?.loseContext();
    this.isDisposed = true;
  }

  bind(unit, texture) {
    this.gl.activeTexture(this.gl.TEXTURE0 + unit);
    this.gl.bindTexture(this.gl.TEXTURE_2D, texture);
  }

  newTexture(format, width, height) {
    const gl = this.gl;
    const side = gl.getParameter(gl.MAX_TEXTURE_SIZE);
    if (Math.max(width, height) > side) {
      throw new RangeError(
        `it needs a texture of ${width} by ${height}, past this device's limit of ${side}`,
      );
    }
    const texture = this.create("Texture");
    this.bind(0, texture);
    gl.texStorage2D(gl.TEXTURE_2D, 1, format, width, height);
    for (const name of ["MIN", "MAG"]) {
      gl.texParameteri(gl.TEXTURE_2D, gl[`TEXTURE_${name}_FILTER`], gl.NEAREST);
    }
    // A query of the texture leaves the page's own errors where they are.
    if (!gl.getTexParameter(gl.TEXTURE_2D, gl.TEXTURE_IMMUTABLE_FORMAT)) {
      this.requireAlive();
      throw new Error("the GPU is out of memory");
    }
    return texture;
  }

  allocate(bytes) {
    const [width, height] = textureSize(bytes);
    const found = this.idle.findLastIndex((each) => each.width === width && each.height === height);
    const [buffer] = found < 0 ? [{ width, height, device: this }] : this.idle.splice(found, 1);
    buffer.texture ??= this.newTexture(this.gl.RGBA32UI, width, height);
    buffer.refs = 1;
    return buffer;
  }

  upload(view) {
    const gl = this.gl;
    const buffer = this.allocate(view.byteLength);
    const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
    const row = buffer.width * TEXEL;
    const rows = bytes.byteOffset % 4 ? 0 : Math.floor(bytes.length / row);
    const rest = new Uint8Array((buffer.height - rows) * row);
    rest.set(bytes.subarray(rows * row));
    const write = (top, height, part) => {
      const words = new Uint32Array(part.buffer, part.byteOffset, (height * row) / 4);
      gl.texSubImage2D(
        gl.TEXTURE_2D,
        0,
        0,
        top,
        buffer.width,
        height,
        gl.RGBA_INTEGER,
        gl.UNSIGNED_INT,
        words,
      );
    };
    this.bind(0, buffer.texture);
    if (rows) write(0, rows, bytes);
    if (rest.length) write(rows, buffer.height - rows, rest);
    return buffer;
  }

  readFrom(buffer) {
    const gl = this.gl;
    gl.bindFramebuffer(gl.READ_FRAMEBUFFER, this.source);
    gl.framebufferTexture2D(gl.READ_FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, buffer.texture, 0);
  }

  copy(buffer) {
    const copy = this.allocate(buffer.width * buffer.height * TEXEL);
    this.readFrom(buffer);
    this.bind(0, copy.texture);
    this.gl.copyTexSubImage2D(this.gl.TEXTURE_2D, 0, 0, 0, 0, 0, buffer.width, buffer.height);
    return copy;
  }

  // It returns a function that fills a typed array, once `finished` has been waited for.
  startReading(buffer) {
    const gl = this.gl;
    const pixels = this.create("Buffer");
    this.readFrom(buffer);
    gl.bindBuffer(gl.PIXEL_PACK_BUFFER, pixels);
    gl.bufferData(gl.PIXEL_PACK_BUFFER, buffer.width * buffer.height * TEXEL, gl.STREAM_READ);
    gl.readPixels(0, 0, buffer.width, buffer.height, gl.RGBA_INTEGER, gl.UNSIGNED_INT, 0);
    return (array) => {
      if (array?.length) {
        gl.bindBuffer(gl.PIXEL_PACK_BUFFER, pixels);
        gl.getBufferSubData(gl.PIXEL_PACK_BUFFER, 0, new Uint8Array(array.buffer));
      }
      this.delete(pixels);
      return array;
    };
  }

  async until(isDone) {
    do {
      await pause();
      this.requireAlive();
    } while (!isDone());
  }

  async finished() {
    const gl = this.gl;
    const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
    gl.flush();
    await this.until(() => gl.getSyncParameter(fence, gl.SYNC_STATUS) === gl.SIGNALED);
    gl.deleteSync(fence);
  }

  // The driver goes on compiling it until its first use.
  program(vertex, fragment) {
    const gl = this.gl;
    if (!this.programs.has(vertex + fragment)) {
      const program = this.create("Program");
      for (const [kind, source] of Object.entries({ VERTEX_SHADER: vertex, FRAGMENT_SHADER: fragment })) {
        const shader = this.create("Shader", gl[kind]);
        gl.shaderSource(shader, source);
        gl.compileShader(shader);
        gl.attachShader(program, shader);
      }
      gl.linkProgram(program);
      this.programs.set(vertex + fragment, { program });
    }
    return this.programs.get(vertex + fragment);
  }

  // It returns the locations of the program's uniforms. With no targets, it draws to the canvas.
  prepare(linked, samplers, textures, targets) {
    const gl = this.gl;
    const { program } = linked;
    if (!linked.uniforms && !gl.getProgramParameter(program, gl.LINK_STATUS)) {
      this.requireAlive();
      const logs = gl.getAttachedShaders(program).map((shader) => gl.getShaderInfoLog(shader));
      throw new Error(`the browser can't compile a shader: ${logs.join("")}${gl.getProgramInfoLog(program)}`);
    }
    gl.useProgram(program);
    if (!linked.uniforms) {
      linked.uniforms = ["launch", "numbers", "batch"].map((name) => gl.getUniformLocation(program, name));
      for (const [unit, name] of samplers.entries()) gl.uniform1i(gl.getUniformLocation(program, name), unit);
    }
    for (const [unit, texture] of textures.entries()) this.bind(unit, texture);
    gl.bindVertexArray(this.vertices);
    gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, targets ? this.drawn : null);
    if (targets) {
      for (let i = 0; i < Math.max(targets.length, this.targets); i++) {
        const texture = targets[i]?.texture ?? null;
        gl.framebufferTexture2D(gl.DRAW_FRAMEBUFFER, gl.COLOR_ATTACHMENT0 + i, gl.TEXTURE_2D, texture, 0);
      }
      gl.drawBuffers(targets.map((_, i) => gl.COLOR_ATTACHMENT0 + i));
      this.targets = targets.length;
    }
    return linked.uniforms;
  }
}

export function hold(buffer) {
  buffer.refs++;
  return buffer;
}

export function release(buffer) {
  if (--buffer.refs === 0) buffer.device.idle.push(buffer);
}
