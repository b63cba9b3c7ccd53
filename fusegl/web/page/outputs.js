// Shows one result: as a picture, a map, a text or a table.

import { asText, element, field, isPicture, paint, typeNote } from "./elements.js";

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
  if (isPicture(value, data)) {
    const canvas = element("canvas", { ariaLabel: name });
    value.draw(canvas);
    canvas.className = canvas.width < 128 ? "coarse" : "";
    return field(name, typeNote(value), canvas);
  }
  const isMap = shape.length === 2 && Math.min(...shape) >= LEAST_MAP && !dtype.startsWith("complex");
  return field(name, typeNote(value), ...(isMap ? map(value) : table(value)));
}

function map({ data, shape }) {
  const values = Float64Array.from(data, Number);
  const finite = values.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), Infinity);
  const high = finite.reduce((a, b) => Math.max(a, b), -Infinity);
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
  const note =
    height * width < count ? `Its first ${height} rows, ${width} of each row's ${columns} values` : "";
  return [element("div", { className: "table" }, element("table", {}, ...rows)), element("small", {}, note)];
}
