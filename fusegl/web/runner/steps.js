// Runs an artifact, as fusegl/runtime/run/ does. Its generators yield where they have to wait for the GPU.

import { hold, release } from "./device.js";
import { typed } from "./values.js";

const BATCH = 4096;
// After so much work, or so many draws, the page gets a turn.
const MOST_WORK = 2 ** 35;
const WORK_OF_A_DRAW = MOST_WORK / 512;
const PRESENT = 0x600d;
// The bits of fusegl/artifact.py's FLAGS.
const LOOPS_CUT = 2;
const MET_ZERO = 4;
const UNDERFLOWED = 8;
const MET_GAIN = 16;
const FADED = 32;

export async function drive(device, generator) {
  try {
    while (true) {
      const { done, value } = device.use(() => generator.next());
      if (done) return value;
      await device.finished();
    }
  } finally {
    generator.return();
  }
}

export class Executable {
  // Each has a flag of every pair in SPOILERS. So a call is right if there is one of which it raises nothing.
  masks = [MET_ZERO | MET_GAIN, UNDERFLOWED | MET_GAIN, UNDERFLOWED | FADED];

  constructor(device, artifact, texts, weights) {
    const source = (sections) => sections.map((section) => texts[section]).join("\n");
    Object.assign(this, { device, artifact, texts, weights: artifact.twin && weights });
    this.linked = artifact.programs.map((each) => device.program(source(each.vertex), source(each.fragment)));
    this.constants = artifact.constants.map(([number, start, size]) => [
      number,
      device.upload(weights.subarray(start, start + size)),
    ]);
  }

  // The program with its twin, if it has one. Once a call has needed that, later ones try nothing else.
  *fallback() {
    if (this.artifact.twin && !this.twin) {
      const twin = new Executable(this.device, this.artifact.twin, this.texts, this.weights);
      yield* twin.ping();
      this.twin = twin;
      this.masks = [];
    }
    return this.twin;
  }

  // A driver may accept a shader and then not run it. So each has to answer once, which also compiles it now.
  *ping() {
    const { device } = this;
    const gl = device.gl;
    const [unused, ...pixels] = [0, 0, 0, 0, 0].map(() => device.allocate(1));
    const zeros = new Uint32Array(4);
    for (const [number, program] of this.artifact.programs.entries()) {
      const textures = program.samplers.map(() => unused.texture);
      const [launch, , batch] = device.prepare(
        this.linked[number],
        program.samplers,
        textures,
        pixels.slice(0, program.targets),
      );
      gl.clearBufferuiv(gl.COLOR, 0, zeros);
      gl.uniform1iv(
        launch,
        program.launch.map((_, position) => position === program.at.ping),
      );
      gl.uniform2i(batch, -1, 0);
      gl.viewport(0, 0, 1, 1);
      gl.drawArrays(gl.TRIANGLE_STRIP, 0, 3);
      gl.uniform2i(batch, 0, 0);
      const fill = device.startReading(pixels[0]);
      yield;
      if (fill(new Int32Array(1))[0] !== PRESENT)
        throw new Error("the driver accepts a shader, but doesn't run it");
    }
    [unused, ...pixels].forEach(release);
  }
}

export class Call {
  iterations = [];
  reports = [];
  queries = [];
  work = 0;

  constructor({ device, artifact, linked, constants }, numbers, mask) {
    Object.assign(this, { device, artifact, linked, numbers, mask });
    this.buffers = new Map(constants.map(([number, buffer]) => [number, hold(buffer)]));
  }

  *run(inputs) {
    const { device, artifact } = this;
    for (const [number, position] of artifact.inputs) this.buffers.set(number, hold(inputs[position]));
    for (const [number, list] of artifact.lists) this.buffers.set(number, device.upload(this.typed(list)));
    yield* this.steps(artifact.steps);
  }

  output(position) {
    const number = this.artifact.outputs[position];
    if (!this.buffers.has(number)) this.buffers.set(number, this.device.allocate(0));
    return this.buffers.get(number);
  }

  // The checks so far are judged once the GPU has caught up.
  *wait() {
    const gl = this.device.gl;
    do yield;
    while (!this.queries.every((query) => gl.getQueryParameter(query, gl.QUERY_RESULT_AVAILABLE)));
    this.queries = [];
    this.work = 0;
    const failure = this.reports
      .splice(0)
      .map((report) => report())
      .find(Boolean);
    if (failure) throw new Error(failure);
  }

  close() {
    this.free([...this.buffers.keys()]);
  }

  typed({ at, dtype }) {
    return typed(
      dtype,
      at.map((position) => this.numbers[position]),
    );
  }

  free(numbers) {
    for (const number of numbers) {
      release(this.buffers.get(number));
      this.buffers.delete(number);
    }
  }

  // All are read before any is replaced.
  move(pairs) {
    const moved = pairs.map(([, from]) => hold(this.buffers.get(from)));
    for (const [i, [to]] of pairs.entries()) {
      if (this.buffers.has(to)) this.free([to]);
      this.buffers.set(to, moved[i]);
    }
  }

  *read(number, type) {
    const fill = this.device.startReading(this.buffers.get(number));
    let value;
    this.reports.push(() => {
      [value] = fill(new type(1));
    });
    yield* this.wait();
    return value;
  }

  *steps(steps) {
    for (const step of steps) yield* step.body ? this.loop(step) : this.kernel(step);
  }

  *loop(step) {
    const trips = step.count === null ? (step.trips ?? Infinity) : yield* this.read(step.count, Int32Array);
    this.move(step.carries);
    this.free(step.freesFirst);
    for (const [number, bytes] of step.stacks) this.buffers.set(number, this.device.allocate(bytes));
    for (let iteration = 0; iteration < trips; iteration++) {
      this.iterations[step.depth] = iteration;
      if (step.condition !== null && !(yield* this.read(step.condition, Uint8Array))) break;
      yield* this.steps(step.body);
      this.move(step.carries.map(([carry, , next]) => [carry, next]));
      this.free(step.freesEach);
    }
    this.move(step.finals);
    this.free([...step.carries.map(([carry]) => carry), ...step.frees]);
  }

  // Its own buffer, if nothing else holds that; else a copy.
  changeable([number, isTakenOver]) {
    const buffer = this.buffers.get(number);
    return isTakenOver && buffer.refs === 1 ? hold(buffer) : this.device.copy(buffer);
  }

  *kernel(step) {
    const { device, buffers } = this;
    const program = this.artifact.programs[step.program];
    for (const [number, bytes] of step.allocates) {
      buffers.set(number, step.base ? this.changeable(step.base) : device.allocate(bytes));
    }
    const launch = [...program.launch];
    for (const [position, depth] of program.iterations) launch[position] = this.iterations[depth];
    const [width, height] = program.viewport;
    const end = step.base ? launch[program.at.end_tile] : height;
    for (let first = 0; first < (program.points ? 1 : end); first += program.band) {
      const last = Math.min(first + program.band, end);
      // Only a run's vertex shader knows where it lies, so the pixels outside its band discard themselves.
      if (step.base && !program.points) {
        launch[program.at.first_tile] = first;
        launch[program.at.end_tile] = last;
      }
      const viewport = step.base ? [0, 0, width, height] : [0, first, width, last - first];
      this.draw(step, launch, viewport);
      for (const mask of [LOOPS_CUT, this.mask]) {
        if (mask & program.probes) this.probe(mask, step, launch.with(program.at.probing, mask), viewport);
      }
      this.work += program.work + WORK_OF_A_DRAW;
      if (this.work > MOST_WORK) yield* this.wait();
    }
    for (const [number, message] of step.checks) {
      const fill = device.startReading(buffers.get(number));
      this.reports.push(() => fill(new Uint8Array(1))[0] && message);
    }
    this.free(step.frees);
  }

  draw(step, values, viewport) {
    const { device, buffers } = this;
    const gl = device.gl;
    const { samplers, points } = this.artifact.programs[step.program];
    const textures = step.reads.map((number) => buffers.get(number).texture);
    const targets = step.writes.map((number) => buffers.get(number));
    const [launch, numbers, batch] = device.prepare(this.linked[step.program], samplers, textures, targets);
    gl.uniform1iv(launch, values);
    if (step.numbers.length)
      gl.uniform2uiv(
        numbers,
        step.numbers.flatMap((each) => this.words(each)),
      );
    gl.viewport(...viewport);
    if (!points) return gl.drawArrays(gl.TRIANGLE_STRIP, 0, step.base ? 4 : 3);
    // Each draw of a scatter writes one lane of the texels, and leaves their other words alone.
    const words = step.base[2];
    for (let lane = 0; lane < 4 / words; lane++) {
      gl.colorMask(...[0, 1, 2, 3].map((word) => Math.floor(word / words) === lane));
      for (let first = 0; first < points; first += BATCH) {
        gl.uniform2i(batch, first, lane);
        gl.drawArrays(gl.POINTS, 0, Math.min(BATCH, points - first));
      }
    }
    gl.colorMask(true, true, true, true);
  }

  words(number) {
    if (!number.dtype) return number;
    const bytes = new Uint8Array(8);
    bytes.set(new Uint8Array(this.typed(number).buffer));
    return [...new Uint32Array(bytes.buffer)];
  }

  // It draws again, with only those pixels let through that raise one of these flags.
  probe(mask, ...drawn) {
    const { device } = this;
    const gl = device.gl;
    const query = device.create("Query");
    gl.beginQuery(gl.ANY_SAMPLES_PASSED, query);
    this.draw(...drawn);
    gl.endQuery(gl.ANY_SAMPLES_PASSED);
    this.queries.push(query);
    this.reports.push(() => {
      const isRaised = gl.getQueryParameter(query, gl.QUERY_RESULT);
      device.delete(query);
      this.isFlagged ||= isRaised;
      return isRaised && mask === LOOPS_CUT && "the driver cuts the loops of your GLSL short";
    });
  }
}
