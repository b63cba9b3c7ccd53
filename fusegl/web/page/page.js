// Calls the function whenever an argument changes.

import { load } from "../runner/load.js";
import { element, leavesOf } from "./elements.js";
import { arrayControl, example, fixed, slider } from "./inputs.js";
import { shown } from "./outputs.js";

const byId = (id) => document.getElementById(id);
const [exported, examples] = ["data", "examples"].map((id) => JSON.parse(byId(id).textContent));
const controls = new Map();
let compiled;
let isBusy = true;
let isStale = false;

function report(error) {
  Object.assign(byId("error"), { hidden: !error, textContent: error?.message ?? "" });
}

function argument(pattern) {
  if (pattern.items) return pattern.items.map(argument);
  if (pattern.entries) return Object.fromEntries(pattern.entries.map(([key, item]) => [key, argument(item)]));
  return controls.has(pattern) ? controls.get(pattern).value : pattern.constant;
}

function namedResults(pattern, value, name) {
  const parts = pattern.entries ?? pattern.items?.entries();
  if (!parts) return value === null ? [] : [[name || "result", value]];
  return [...parts].flatMap(([key, item]) =>
    namedResults(item, value[key], name ? `${name}.${key}` : `${key}`),
  );
}

async function call() {
  const args = exported.parameters.map(({ pattern }) => argument(pattern));
  const start = performance.now();
  const value = await compiled(...args);
  const time = performance.now() - start;
  byId("outputs").replaceChildren(...namedResults(exported.result, value, "").map((each) => shown(...each)));
  byId("time").textContent = `${time.toFixed(time < 100 ? 1 : 0)} ms a call`;
}

// While a call is under way, any number of changes make one more.
async function changed(error) {
  if (error) return report(error);
  isStale = true;
  if (isBusy) return;
  isBusy = true;
  while (isStale) {
    isStale = false;
    await call().then(() => report(null), report);
  }
  isBusy = false;
}

function showShaders() {
  byId("glsl").firstElementChild.append(
    `, in ${examples.kernels.length} kernel${examples.kernels.length === 1 ? "" : "s"}`,
  );
  for (const [name, source] of examples.kernels) {
    const open = examples.kernels.length === 1;
    byId("glsl").append(
      element("details", { open }, element("summary", {}, name), element("pre", {}, source)),
    );
  }
}

async function start() {
  showShaders();
  for (const [name, leaf] of exported.parameters.flatMap((each) => [...leavesOf(each.pattern, each.name)])) {
    if ("float" in leaf) controls.set(leaf, slider(name, Number(examples.floats[leaf.float]), changed));
    if ("constant" in leaf && !leaf.any) controls.set(leaf, fixed(name, leaf.constant));
    if ("array" in leaf) {
      controls.set(leaf, arrayControl(name, leaf, await example(leaf, examples.arrays[leaf.array]), changed));
    }
  }
  byId("inputs").append(...[...controls.values()].map((control) => control.element));
  compiled = await load(exported);
  const names = compiled.gl.getExtension("WEBGL_debug_renderer_info");
  byId("renderer").textContent = compiled.gl.getParameter(
    names?.UNMASKED_RENDERER_WEBGL ?? compiled.gl.RENDERER,
  );
  isBusy = false;
  await changed();
}

start().catch((error) => {
  byId("time").textContent = "";
  report(error);
});
