// In a page's own context, all the state that the runner touches is set as it expects, and then put back.

const SWITCHES =
  "BLEND CULL_FACE DEPTH_TEST STENCIL_TEST SCISSOR_TEST RASTERIZER_DISCARD SAMPLE_COVERAGE SAMPLE_ALPHA_TO_COVERAGE";
const PIXEL_STORES = [
  ...["ROW_LENGTH", "SKIP_PIXELS", "SKIP_ROWS"].flatMap((name) => [`PACK_${name}`, `UNPACK_${name}`]),
  ...["FLIP_Y", "PREMULTIPLY_ALPHA", "COLORSPACE_CONVERSION"].map((name) => `UNPACK_${name}_WEBGL`),
];
const UNITS = 16;

// It returns the function that undoes it.
export function borrow(gl) {
  const get = (name) => gl.getParameter(gl[name]);
  if (get("TRANSFORM_FEEDBACK_ACTIVE") && !get("TRANSFORM_FEEDBACK_PAUSED")) {
    throw new Error("transform feedback is active");
  }
  const undo = [];
  const later = (method, ...args) => undo.push(() => gl[method](...args));
  const program = get("CURRENT_PROGRAM");
  later("useProgram", program && !gl.getProgramParameter(program, gl.DELETE_STATUS) ? program : null);
  later("bindVertexArray", get("VERTEX_ARRAY_BINDING"));
  later("viewport", ...get("VIEWPORT"));
  later("colorMask", ...get("COLOR_WRITEMASK"));
  later("activeTexture", get("ACTIVE_TEXTURE"));
  for (const name of ["DRAW_FRAMEBUFFER", "READ_FRAMEBUFFER"]) {
    later("bindFramebuffer", gl[name], get(`${name}_BINDING`));
  }
  for (const name of ["PIXEL_PACK_BUFFER", "PIXEL_UNPACK_BUFFER"]) {
    later("bindBuffer", gl[name], get(`${name}_BINDING`));
    gl.bindBuffer(gl[name], null);
  }
  for (const name of SWITCHES.split(" ").filter((name) => gl.isEnabled(gl[name]))) {
    later("enable", gl[name]);
    gl.disable(gl[name]);
  }
  for (const name of PIXEL_STORES) {
    later("pixelStorei", gl[name], get(name));
    gl.pixelStorei(gl[name], 0);
  }
  for (let unit = 0; unit < UNITS; unit++) {
    gl.activeTexture(gl.TEXTURE0 + unit);
    later("bindTexture", gl.TEXTURE_2D, get("TEXTURE_BINDING_2D"));
    later("bindSampler", unit, get("SAMPLER_BINDING"));
    later("activeTexture", gl.TEXTURE0 + unit);
    gl.bindSampler(unit, null);
  }
  gl.colorMask(true, true, true, true);
  return () => {
    for (const each of undo.reverse()) each();
  };
}
