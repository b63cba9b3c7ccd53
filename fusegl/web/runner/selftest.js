// The trials of fusegl/api/selftest.py, in a shader that was made as the function's own were.

import { release } from "./device.js";
import { Call } from "./steps.js";

const ITERATIONS = 65535;
const SPECIAL = [Number.NaN, Infinity, -Infinity, 0, 1, -2, 3, 65025, 9 * 2 ** -60, 3e38, 2 ** 100];
const TINY = [-6, -2, 0, 2, 4].map((each) => each * 2 ** -149);

const pairOf = (values) => (i) => [
  values[i % values.length],
  values[Math.floor(i / values.length) % values.length],
];
const OPERANDS = {
  wide: (i) => [Math.sin(i + 1) * 3 ** (i % 31), Math.cos(3 * i) * 5 ** (i % 7)],
  whole: (i) => [i * 37 + 37, (i % 61) + 1],
  special: pairOf(SPECIAL),
  tiny: pairOf(TINY),
};
const REFERENCES = {
  sums: (a, b) => Math.fround(a + b) - a,
  exp: (_, b) => Math.exp(b),
  remainders: (a, b) => a % b,
  "NaN in maximum": Math.max,
  "NaN in fmin": (a, b) => (Number.isNaN(a) || b < a ? b : a),
  division: (a, b) => a / b,
  "division by a constant": (a) => a / 7,
  roots: Math.sqrt,
  subnormals: (a, b) => a <= b,
};

function agree(got, wanted, ulp) {
  // A subnormal result may be flushed.
  const tolerance = Math.max(ulp * 2 ** -23 * Math.abs(wanted), 2 ** -126);
  return Object.is(got, wanted) || Math.abs(got - wanted) <= tolerance;
}

// It returns the names of the trials that fail.
export function* failedTrials(executable, { count, trials }) {
  const [a, b, rows] = [0, 0, 0].map(() => new Float32Array((trials.length + 1) * count));
  for (let i = 0; i < rows.length; i++) {
    rows[i] = Math.floor(i / count);
    [a[i], b[i]] = OPERANDS[trials[rows[i]]?.values]?.(i % count) ?? [0, 0];
  }
  const loop = trials.length * count;
  a[loop] = ITERATIONS;
  const call = new Call(executable, []);
  const inputs = [a, b, rows].map((each) => executable.device.upload(each));
  yield* call.run(inputs);
  inputs.forEach(release);
  const fill = executable.device.startReading(call.output(0));
  call.close();
  yield;
  const got = fill(new Float32Array(rows.length));
  const failed = new Set(got[loop] === ITERATIONS ? [] : ["long loops"]);
  for (let i = 0; i < loop; i++) {
    const { name, ulp } = trials[rows[i]];
    if (name && !agree(got[i], Math.fround(REFERENCES[name](a[i], b[i])), ulp)) failed.add(name);
  }
  return [...failed];
}
