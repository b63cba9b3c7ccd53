// Shows one result: as a picture, a map, a plot, a text or a table.

import { asPicture, asText, element, field, paint, paintPicture, typeNote } from "./elements.js";

const MOST_ROWS = 100;
const MOST_COLUMNS = 16;
const LEAST_MAP = 24;
// A map's colours, from its least value to its largest.
const SHADES = [
  [20, 16, 70],
  [50, 95, 145],
  [40, 165, 135],
  [250, 230, 80],
];

const short = (value) => String(typeof value === "number" ? Number(value.toPrecision(6)) : value);

export function shown(name, value) {
  if (!value?.data) return field(name, "", element("p", { className: "text" }, short(value)));
  const { data, shape, dtype } = value;
  const text = asText(value, data);
  if (text) return field(name, typeNote(value), element("p", { className: "text" }, text));
  const picture = asPicture(value, data);
  if (picture) {
    const canvas = element("canvas", { ariaLabel: name });
    if (dtype === "uint8" || (dtype === "float32" && picture.white === 1)) value.draw(canvas);
    else paintPicture(canvas, picture, data);
    canvas.className = canvas.width < 128 ? "coarse" : "";
    return field(name, typeNote(value), canvas);
  }
  const isLarge = Math.min(...shape) >= LEAST_MAP && !dtype.startsWith("complex");
  const view = (isLarge && [table, plot, map][shape.length]) || table;
  return field(name, typeNote(value), ...view(value));
}

// Its numbers, and the least and the largest of the finite ones.
function extent(data) {
  const values = Float64Array.from(data, Number);
  const finite = values.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), Infinity);
  return [values, low, finite.reduce((a, b) => Math.max(a, b), -Infinity)];
}

function plot(value) {
  const [values, low, high] = extent(value.data);
  const [width, height, margin] = [1200, 400, 4];
  const canvas = element("canvas", { width, height });
  const context = Object.assign(canvas.getContext("2d"), { lineWidth: 3, lineJoin: "round" });
  context.strokeStyle = `rgb(${SHADES[2]})`;
  for (const [i, each] of values.entries()) {
    const share = (each - low) / (high - low || 1);
    context.lineTo((i * width) / (values.length - 1), margin + (height - 2 * margin) * (1 - share));
  }
  context.stroke();
  const summary = element("summary", {}, element("small", {}, `From ${short(low)} to ${short(high)}`));
  return [canvas, element("details", {}, summary, ...table(value))];
}

function map({ data, shape }) {
  const [values, low, high] = extent(data);
  const canvas = element("canvas");
  paint(canvas, shape[1], shape[0], (pixel) => {
    if (!Number.isFinite(values[pixel])) return [0, 0, 0, 0];
    const place = ((values[pixel] - low) / (high - low || 1)) * (SHADES.length - 1);
    const below = Math.min(Math.floor(place), SHADES.length - 2);
    return [
      ...SHADES[below].map((level, i) => level + (SHADES[below + 1][i] - level) * (place - below)),
      255,
    ];
  });
  return [canvas, element("small", {}, `From ${short(low)}, in blue, to ${short(high)}, in yellow`)];
}

function table({ data, shape, dtype }) {
  const isComplex = dtype.startsWith("complex");
  const count = data.length / (isComplex ? 2 : 1);
  const columns = shape.length > 1 ? shape.at(-1) : 1;
  const cell = (i) => {
    if (!isComplex) return dtype === "bool" ? String(Boolean(data[i])) : short(data[i]);
    return `${short(data[2 * i])} ${data[2 * i + 1] < 0 ? "-" : "+"} ${short(Math.abs(data[2 * i + 1]))}j`;
  };
  if (!shape.length) return [element("p", { className: "text" }, cell(0))];
  const [height, width] = [Math.min(count / columns || 0, MOST_ROWS), Math.min(columns, MOST_COLUMNS)];
  const rows = Array.from({ length: height }, (_, row) => {
    const cells = Array.from({ length: width }, (_, column) =>
      element("td", {}, cell(row * columns + column)),
    );
    return element("tr", {}, element("th", {}, row), ...cells);
  });
  const note = height * width < count ? `${height * width} of its ${count} values` : "";
  return [element("div", { className: "table" }, element("table", {}, ...rows)), element("small", {}, note)];
}
