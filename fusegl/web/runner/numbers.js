// Redoes the arithmetic among a call's floats, by the steps that fusegl/web/numbers.py has written.

const remainder = (a, b) => (a % b && a % b < 0 !== b < 0 ? (a % b) + b : a % b);

const OPERATIONS = {
  add: (a, b) => a + b,
  subtract: (a, b) => a - b,
  multiply: (a, b) => a * b,
  divide: (a, b) => a / b,
  remainder,
  floorDivide: (a, b) => Math.round((a - remainder(a, b)) / b),
  notNegative(number) {
    if (!(number >= 0)) throw new RangeError(`a temperature can't be ${number}`);
    return number;
  },
  // Python would have raised an error, where NumPy goes on.
  finite(result, ...operands) {
    if (!Number.isFinite(result) && operands.every(Number.isFinite)) {
      throw new RangeError(`arithmetic on the float ${operands.join(" and ")} gives ${result}`);
    }
    return result;
  },
};

export function computeNumbers(steps, floats) {
  const numbers = [...floats];
  for (const [name, ...operands] of steps) {
    if (name === "constant") numbers.push(Number(operands[0]));
    else numbers.push((OPERATIONS[name] ?? Math[name])(...operands.map((position) => numbers[position])));
  }
  return numbers;
}
