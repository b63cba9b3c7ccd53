// Makes a function from the data that fusegl/web/exporting.py has written.

import { Device, release } from "./device.js";
import { computeNumbers } from "./numbers.js";
import { failedTrials } from "./selftest.js";
import { Call, drive, Executable } from "./steps.js";
import { BUFFER, filled, lengthOf, resident, result, sortArgument, typeOf } from "./values.js";

export const decoded = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

async function weightsOf({ file, weights }, base, given) {
  if (!file) return decoded(weights);
  let content = given ?? new URL(encodeURIComponent(file.name), base);
  if (content.byteLength === undefined) {
    const response = await fetch(content).catch((error) => ({ status: error.message }));
    if (!response.ok) throw new Error(`can't fetch the weights from ${content}: ${response.status}`);
    content = await response.arrayBuffer();
  }
  const bytes = new Uint8Array(content);
  if (bytes.length !== file.size || file.head.some((byte, i) => bytes[i] !== byte)) {
    throw new Error(`${file.name} is cut short, or is from another export`);
  }
  return bytes.subarray(file.head.length);
}

async function linked(device, artifact, texts, weights) {
  const executable = device.use(() => new Executable(device, artifact, texts, weights));
  const parallel = device.gl.getExtension("KHR_parallel_shader_compile");
  const isDone = ({ program }) => device.gl.getProgramParameter(program, parallel.COMPLETION_STATUS_KHR);
  if (parallel) await device.until(() => executable.linked.every(isDone));
  await drive(device, executable.ping());
  return executable;
}

// That of the first variant with which the device passes the self-test.
async function chosen(device, data, weights) {
  let failed;
  for (const { test, main } of data.variants) {
    failed = await drive(device, failedTrials(await linked(device, test, data.texts, weights), data.test));
    if (!failed.length) return linked(device, main, data.texts, weights);
  }
  throw new Error(`this device fails the self-test in float32: ${failed.join(", ")}`);
}

function overlap(a, b) {
  if (!a?.buffer || a.buffer !== b?.buffer) return a && a === b;
  return a.byteOffset < b.byteOffset + b.byteLength && b.byteOffset < a.byteOffset + a.byteLength;
}

function sorted(data, args) {
  const free = data.parameters.filter((each) => !each.isFixed);
  const parameters = args.length === free.length ? free : data.parameters;
  if (args.length !== parameters.length) {
    const names = free.map((each) => each.name).join(", ");
    throw new TypeError(`${data.name} takes (${names}), and was given ${args.length} arguments`);
  }
  const [arrays, floats] = [[], []];
  for (const [i, { name, pattern }] of parameters.entries())
    sortArgument(args[i], pattern, name, arrays, floats);
  for (const { name, argument } of data.written) {
    if (arrays.some(({ value }, i) => i !== argument && overlap(value, arrays[argument].value))) {
      throw new Error(`${name} is written to, and shares memory with another argument`);
    }
  }
  return [arrays, floats];
}

// It returns a function that gives the results. Until then, nothing of the caller's changes.
function* attempt(call, data, arrays, inputs, staysResident) {
  const { device, numbers } = call;
  const read = (position, empty) => {
    const fill = device.startReading(call.output(position));
    call.reports.push(() => void fill(empty));
    return empty;
  };
  yield* call.run(inputs);
  const changes = data.written.map(({ argument, pattern: { array: position } }) => {
    const { value } = arrays[argument];
    if (!value) return () => {};
    if (value[BUFFER]) return () => value[BUFFER](device.gl, call.output(position));
    const values = read(position, value.slice());
    return () => value.set(values);
  });
  const onHost = (array) =>
    result(device, array, read(array.array, new (typeOf(array.dtype))(lengthOf(array))));
  const results = staysResident || filled(data.result, onHost, numbers);
  if (call.reports.length) yield* call.wait();
  return () => {
    for (const change of changes) change();
    return staysResident
      ? filled(data.result, (array) => resident(device, array, call.output(array.array)), numbers)
      : results;
  };
}

function* run(main, data, args, staysResident) {
  const [arrays, floats] = sorted(data, args);
  const numbers = computeNumbers(data.numbers, floats);
  const inputs = [];
  try {
    for (const each of arrays) inputs.push(each.upload(main.device));
    for (let executable = main; executable; executable = yield* executable.fallback()) {
      for (const mask of executable.masks) {
        const call = new Call(executable, numbers, mask);
        try {
          const finish = yield* attempt(call, data, arrays, inputs, staysResident);
          if (!call.isFlagged) return finish();
          // The next call's data is likely to raise them too.
          executable.masks = [...executable.masks.filter((each) => each !== mask), mask];
        } finally {
          call.close();
        }
      }
    }
    throw new RangeError(
      "an underflow may have changed the result: scale the data, or export with flush_to_zero",
    );
  } finally {
    inputs.forEach(release);
  }
}

export async function load(data, base, options = {}) {
  const weights = await weightsOf(data, base, options.weights);
  const device = new Device(options.gl);
  try {
    const executable = await chosen(device, data, weights);
    return Object.assign((...args) => drive(device, run(executable, data, args, false)), {
      resident: (...args) => drive(device, run(executable, data, args, true)),
      dispose: () => device.dispose(),
      gl: device.gl,
    });
  } catch (error) {
    device.dispose();
    throw error;
  }
}
