// A control for each argument. Each has a `value`, and calls `changed` with nothing, or with an error.

import { decoded } from "../runner/load.js";
import { pictureLayout } from "../runner/pictures.js";
import { lengthOf, typed, typeOf } from "../runner/values.js";
import { asText, element, field, isPicture, paint, typeNote } from "./elements.js";

const FEW = 8;

export function slider(name, first, changed) {
  const reach = Number((2 * Math.abs(first)).toPrecision(2));
  const max = Number.isFinite(reach) && reach ? reach : 1;
  const [min, step] = [first > 0 ? 0 : -max, max / 200];
  const range = element("input", { type: "range", min, max, step, value: first, ariaLabel: name });
  const number = element("input", {
    type: "number",
    step: "any",
    value: first,
    ariaLabel: `${name}, exactly`,
  });
  const control = { element: field(name, number, range), value: first };
  const follow = (source, other) =>
    source.addEventListener("input", () => {
      if (Number.isNaN(source.valueAsNumber)) return;
      control.value = source.valueAsNumber;
      other.value = source.value;
      changed();
    });
  follow(range, number);
  follow(number, range);
  return control;
}

// A `Spec` has no values, so it starts with a ramp.
export async function example(array, encoded) {
  const length = lengthOf(array);
  if (encoded === null) {
    const scale = array.dtype === "uint8" && pictureLayout(array) ? 255 : 1;
    const ramp = (_, i) => (scale * (i + 0.5)) / length;
    const numbers = Array.from({ length }, ramp);
    return typed(array.dtype, /int|bool/.test(array.dtype) ? numbers.map(Math.floor) : numbers);
  }
  const stream = new Blob([decoded(encoded)]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new (typeOf(array.dtype))(await new Response(stream).arrayBuffer());
}

export function arrayControl(name, array, data, changed) {
  const control = { value: data };
  const text = asText(array, data);
  let children = [];
  if (isPicture(array, data)) children = [dropZone(name, array, control, changed)];
  else if (text) children = [textBox(name, text, control, changed)];
  else if (data.length <= FEW) children = [numberBoxes(name, array, control, changed)];
  return Object.assign(control, { element: field(name, typeNote(array), ...children) });
}

function dropZone(name, array, control, changed) {
  const [width, height, channels, bytes] = pictureLayout(array);
  const canvas = element("canvas");
  const level = (pixel, channel) =>
    control.value[pixel * channels + (channel % channels)] * (bytes === 4 ? 255 : 1);
  paint(canvas, width, height, (pixel) =>
    [0, 1, 2].map((i) => level(pixel, i)).concat(channels === 4 ? level(pixel, 3) : 255),
  );
  const input = element("input", { type: "file", accept: "image/*", ariaLabel: name });
  const zone = element(
    "div",
    { className: "drop" },
    canvas,
    element("small", {}, "Drop a picture, or choose one"),
    input,
  );

  // The function has one shape, so the picture is scaled and cropped to fill that.
  async function take(file) {
    zone.classList.remove("over");
    if (!file) return;
    const picture = await createImageBitmap(file).catch(() => null);
    if (!picture) return changed(new Error(`${file.name} is not a picture that this browser can read`));
    const scale = Math.max(width / picture.width, height / picture.height);
    const size = [picture.width * scale, picture.height * scale];
    const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
    context.clearRect(0, 0, width, height);
    context.drawImage(picture, (width - size[0]) / 2, (height - size[1]) / 2, ...size);
    picture.close();
    control.value = canvas;
    changed();
  }
  input.addEventListener("change", () => take(input.files[0]));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("dragover", (event) => {
    event.preventDefault();
    zone.classList.add("over");
  });
  zone.addEventListener("drop", (event) => {
    event.preventDefault();
    take(event.dataTransfer.files[0]);
  });
  return zone;
}

function textBox(name, text, control, changed) {
  const maxLength = control.value.length;
  const box = element("textarea", { value: text, rows: 3, maxLength, ariaLabel: name });
  box.addEventListener("input", () => {
    new TextEncoder().encodeInto(box.value, control.value.fill(0));
    changed();
  });
  return box;
}

function numberBoxes(name, { dtype }, control, changed) {
  const isWhole = /int|bool/.test(dtype);
  const boxes = Array.from(control.value, (first, i) => {
    const value = isWhole ? first : Number(first.toPrecision(7));
    const box = element("input", {
      type: "number",
      step: isWhole ? 1 : "any",
      value,
      ariaLabel: `${name}[${i}]`,
    });
    box.addEventListener("input", () => {
      if (!box.value || !box.validity.valid) return;
      [control.value[i]] = typed(dtype, [box.valueAsNumber]);
      changed();
    });
    return box;
  });
  return element("div", { className: "numbers" }, ...boxes);
}
