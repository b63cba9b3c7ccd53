// What the arguments and the results are both shown with. Text never becomes markup.

import { pictureLayout } from "../runner/pictures.js";

const LEAST_SIDE = 16;
const MOST_LABELS = 16;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function field(name, beside, ...children) {
  const bar = element("div", { className: "bar" }, element("h2", {}, name), beside);
  return element("div", { className: "field" }, bar, ...children);
}

export function typeNote({ dtype, shape }) {
  return element("small", {}, `${dtype}[${shape.join(", ")}]`);
}

// Its width, height, channels and the value of white; or nothing, if it is better shown in another way.
export function asPicture({ shape, dtype }, data) {
  const [width = 0, height = 0, channels] = pictureLayout({ shape, dtype: "uint8" }) ?? [];
  if (Math.min(width, height) < LEAST_SIDE || !/^(uint8|float)/.test(dtype)) return;
  const isWithin = (white) => data.every((value) => !(Math.abs(value / white - 0.5) > 0.75));
  const layout = (white) => ({ width, height, channels, white });
  if (dtype === "uint8") return channels > 1 || !isWithin(MOST_LABELS) ? layout(255) : undefined;
  if (isWithin(1)) return layout(1);
  if (channels > 1 && isWithin(255)) return layout(255);
}

export function paintPicture(canvas, { width, height, channels, white }, data) {
  const level = (pixel, channel) => (data[pixel * channels + (channel % channels)] * 255) / white;
  paint(canvas, width, height, (i) => [
    level(i, 0),
    level(i, 1),
    level(i, 2),
    channels === 4 ? level(i, 3) : 255,
  ]);
}

// Bytes that are UTF-8, perhaps with zeros after it, as text; else nothing.
export function asText({ dtype, shape }, data) {
  if (dtype !== "uint8" || shape.length !== 1) return;
  const text = new TextDecoder().decode(data).replace(/\0+$/, "");
  if (/^[\p{L}\p{M}\p{N}\p{P}\p{S} \n\t]*$/u.test(text) && /\p{L}{2}/u.test(text) && !text.includes("\ufffd"))
    return text;
}

// `colourOf` gives a pixel's red, green, blue and alpha, from 0 to 255.
export function paint(canvas, width, height, colourOf) {
  Object.assign(canvas, { width, height, className: width < 128 ? "coarse" : "" });
  const image = new ImageData(width, height);
  for (let pixel = 0; pixel < width * height; pixel++) image.data.set(colourOf(pixel), 4 * pixel);
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// The leaves of a pattern, each with its name.
export function* leavesOf(pattern, name) {
  const parts = pattern.entries ?? pattern.items?.entries();
  if (!parts) yield [name, pattern];
  for (const [key, item] of parts ?? []) yield* leavesOf(item, name ? `${name}.${key}` : `${key}`);
}
