// What the arguments and the results are both shown with. Text never becomes markup.

import { pictureLayout } from "../runner/pictures.js";

const LEAST_SIDE = 16;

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

// A small matrix, or one with values outside a picture's, is better shown in another way.
export function isPicture(array, data) {
  const [width, height] = pictureLayout(array) ?? [0, 0];
  const isInRange = array.dtype === "uint8" || data.every((value) => value > -0.25 && value < 1.25);
  return Math.min(width, height) >= LEAST_SIDE && isInRange;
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
