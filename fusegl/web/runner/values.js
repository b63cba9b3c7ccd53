// A call's arguments and results, by the patterns that fusegl/web/interface.py has written.

import { hold, release } from "./device.js";
import { pictureLayout, pictureSize, showPicture, uploadPicture } from "./pictures.js";

const TYPES = {
  bool: "Uint8",
  int64: "BigInt64",
  uint64: "BigUint64",
  complex64: "Float32",
  complex128: "Float64",
};
// So that arrays from other modules, and from other frames, are known too.
export const BUFFER = Symbol.for("fusegl.buffer");
const typeName = (dtype) => `${TYPES[dtype] ?? dtype[0].toUpperCase() + dtype.slice(1)}Array`;
const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1).replace("Clamped", "");

export const lengthOf = ({ shape, dtype }) =>
  shape.reduce((a, b) => a * b, dtype.startsWith("complex") ? 2 : 1);

export function typeOf(dtype) {
  const type = globalThis[typeName(dtype)];
  if (!type) throw new Error(`this browser has no ${typeName(dtype)}, which ${dtype} needs`);
  return type;
}

export function typed(dtype, numbers) {
  const convert = { int64: BigInt, uint64: BigInt, bool: Boolean }[dtype] ?? Number;
  return typeOf(dtype).from(numbers, (number) => convert(number));
}

// It checks the value, and puts its leaves where the pattern says.
export function sortArgument(value, pattern, name, arrays, floats) {
  const fail = (wanted, found = kindOf(value), kind = TypeError) => {
    throw new kind(`${name} must be ${wanted}, and is ${found}`);
  };
  if (pattern.items || pattern.entries) {
    if (pattern.items && value?.length !== pattern.items.length) fail(`an Array of ${pattern.items.length}`);
    for (const [key, item] of pattern.entries ?? pattern.items.entries()) {
      sortArgument(value?.[key], item, `${name}[${JSON.stringify(key)}]`, arrays, floats);
    }
  } else if ("float" in pattern) {
    if (typeof value !== "number") fail("a number");
    floats[pattern.float] = value;
  } else if ("array" in pattern) {
    arrays[pattern.array] = checkedArray(value, pattern, fail);
  } else if (!pattern.any && (value ?? null) !== pattern.constant) {
    fail(`${JSON.stringify(pattern.constant)}, as it was at the export`, String(value), RangeError);
  }
}

// It returns the value, with a function that puts it on a device.
function checkedArray(value, pattern, fail) {
  const { shape, dtype } = pattern;
  const wanted = `${dtype}[${shape}]`;
  const layout = pictureLayout(pattern);
  if (value?.shape && `${value.dtype ?? dtype}[${value.shape}]` !== wanted) {
    fail(wanted, `${value.dtype ?? ""}[${value.shape}]`);
  }
  if (value?.[BUFFER]) return { value, upload: (device) => hold(value[BUFFER](device.gl)) };
  if (layout && pictureSize(value)) {
    const [ours, theirs] = [layout.slice(0, 2), pictureSize(value)].map((size) => size.join(" by "));
    if (ours !== theirs) fail(`a picture of ${ours}`, theirs, RangeError);
    return { upload: (device) => uploadPicture(device, value, layout) };
  }
  let data = value?.data ?? value;
  if (!shape.length && ["number", "bigint", "boolean"].includes(typeof value)) {
    if (dtype.includes("int") && !Number.isInteger(Number(value))) fail("an integer", value);
    data = typed(dtype, [value, 0].slice(0, lengthOf(pattern)));
    if (dtype.includes("int") && BigInt(data[0]) !== BigInt(value))
      fail(`within ${dtype}`, value, RangeError);
  }
  if (kindOf(data) !== typeName(dtype)) fail(`a ${typeName(dtype)}`, kindOf(data));
  if (data.length !== lengthOf(pattern)) {
    fail(`${wanted}, of length ${lengthOf(pattern)}`, `of length ${data.length}`, RangeError);
  }
  return { value: data, upload: (device) => device.upload(data) };
}

export function filled(pattern, array, numbers) {
  const fill = (item) => filled(item, array, numbers);
  if (pattern.items) return pattern.items.map(fill);
  if (pattern.entries) return Object.fromEntries(pattern.entries.map(([key, item]) => [key, fill(item)]));
  if (pattern.number)
    return pattern.number[1] ? pattern.number.map((at) => numbers[at]) : numbers[pattern.number[0]];
  return "array" in pattern ? array(pattern) : pattern.constant;
}

export function result(device, { shape, dtype }, data) {
  const draw = (canvas) =>
    device.use(() => {
      const buffer = device.upload(data);
      release(buffer);
      showPicture(device, buffer, { shape, dtype }, canvas);
    });
  return Object.defineProperty({ data, shape: [...shape], dtype }, "draw", { value: draw });
}

export function resident(device, array, first) {
  let held = hold(first);
  // Given another buffer, it takes that as its new contents.
  const buffer = (gl = device.gl, other = null) => {
    device.requireAlive();
    if (!held) throw new Error("the array has been disposed of");
    if (gl !== device.gl) throw new Error("the array is in another context: pass its function's gl to load");
    if (other) {
      release(held);
      held = hold(other);
    }
    return held;
  };
  return {
    shape: [...array.shape],
    dtype: array.dtype,
    [BUFFER]: buffer,
    async read() {
      const fill = device.use(() => device.startReading(buffer()));
      await device.finished();
      return device.use(() => result(device, array, fill(new (typeOf(array.dtype))(lengthOf(array)))));
    },
    draw: (canvas) => device.use(() => showPicture(device, buffer(), array, canvas)),
    dispose() {
      if (held) release(held);
      held = null;
    },
  };
}
