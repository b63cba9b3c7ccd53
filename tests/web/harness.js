// Carries arrays between Python and a page, as base64.

const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

export function unpacked(value) {
  if (value?.base64 !== undefined) return new globalThis[value.type](fromBase64(value.base64).buffer);
  if (Array.isArray(value)) return value.map(unpacked);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, unpacked(item)]));
}

export function packed(value) {
  if (ArrayBuffer.isView(value)) {
    const letters = Array.from(new Uint8Array(value.buffer), (byte) => String.fromCharCode(byte));
    return { base64: btoa(letters.join("")), type: value.constructor.name };
  }
  if (Array.isArray(value)) return value.map(packed);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, packed(item)]));
}

// The message of the error that it throws.
export async function failure(attempt) {
  try {
    await attempt();
  } catch (error) {
    return error instanceof Error && error.message;
  }
}
