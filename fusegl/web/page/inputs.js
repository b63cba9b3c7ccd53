// A control for each argument. Each has a `value`, and calls `changed` with nothing, or with an error.

import { decoded } from "../runner/load.js";
import { pictureLayout } from "../runner/pictures.js";
import { lengthOf, typed, typeOf } from "../runner/values.js";
import { asPicture, asText, element, field, paintPicture, typeNote } from "./elements.js";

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

export function fixed(name, value) {
  const note = element("small", {}, `${JSON.stringify(value)}, fixed at the export`);
  return { element: field(name, note), value };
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
  const [text, picture] = [asText(array, data), asPicture(array, data)];
  let children = [];
  if (picture) children = [dropZone(name, picture, control, changed)];
  else if (text) children = [textBox(name, text, control, changed)];
  else if (data.length <= FEW) children = [numberBoxes(name, array, control, changed)];
  return Object.assign(control, { element: field(name, typeNote(array), ...children) });
}

// Grey is weighted as Pillow does it.
function copyPixels(context, { width, height, channels, white }, data) {
  const rgba = context.getImageData(0, 0, width, height).data;
  for (let i = 0; i < width * height; i++) {
    if (channels === 1) rgba[4 * i] = 0.299 * rgba[4 * i] + 0.587 * rgba[4 * i + 1] + 0.114 * rgba[4 * i + 2];
    for (let k = 0; k < channels; k++) data[i * channels + k] = (rgba[4 * i + k] * white) / 255;
  }
}

function dropZone(name, layout, control, changed) {
  const { width, height } = layout;
  const canvas = element("canvas");
  paintPicture(canvas, layout, control.value);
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
    copyPixels(context, layout, control.value);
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
      const [taken] = box.value && box.validity.valid ? typed(dtype, [box.valueAsNumber]) : [];
      if (taken === undefined || (isWhole && Number(taken) !== box.valueAsNumber)) {
        return changed(new Error(`${name}[${i}] must be a number that ${dtype} can hold`));
      }
      control.value[i] = taken;
      changed();
    });
    return box;
  });
  return element("div", { className: "numbers" }, ...boxes);
}
