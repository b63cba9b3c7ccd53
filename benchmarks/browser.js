// Times exported functions beside TensorFlow.js, for sections/browser.py.

const { tf } = globalThis;

// As its users would write them, with its own fused ops where it has them.
const PEERS = {
  add_elu_sigmoid: (a, b) => tf.sigmoid(tf.elu(tf.add(a, b))),
  softmax: (x) => tf.softmax(x),
  photo_grade(image, gains) {
    const x = image.cast("float32").div(255);
    const linear = tf.where(x.lessEqual(0.04045), x.div(12.92), x.add(0.055).div(1.055).pow(2.4)).mul(gains);
    const top = linear.mul(linear.mul(2.51).add(0.03));
    const toned = top.div(linear.mul(linear.mul(2.43).add(0.59)).add(0.14));
    const encoded = toned.clipByValue(0, 1).pow(1 / 2.2);
    return encoded.mul(255).add(0.5).cast("int32");
  },
};

async function fetched({ file, type }) {
  return new globalThis[type](await (await fetch(file)).arrayBuffer());
}

async function withPeer(name, arrays, shapes) {
  const result = tf.tidy(() => PEERS[name](...arrays.map((array, i) => tf.tensor(array, shapes[i]))));
  const data = await result.data();
  result.dispose();
  return data;
}

function largestError(got, wanted) {
  return wanted.reduce((most, value, i) => Math.max(most, Math.abs(got[i] - value)), 0);
}

// Typed arrays go in and come out. They take turns, and each one's best time stands.
export async function race({ name, args, result, rounds }) {
  if (!(await tf.setBackend("webgl"))) throw new Error("TensorFlow.js has no WebGL backend here");
  const arrays = await Promise.all(args.map(fetched));
  const shapes = args.map((each) => each.shape);
  const wanted = await fetched(result);
  const exported = await (await import(`./${name}.js`)).default();
  const flushing = await (await import(`./${name}.flushing.js`)).default();
  const calls = [exported, flushing].map((each) => async () => (await each(...arrays)).data);
  calls.push(() => withPeer(name, arrays, shapes));
  const found = calls.map(() => ({ time: Infinity, error: 0 }));
  for (let round = 0; round < rounds; round++) {
    for (const [i, call] of calls.entries()) {
      const start = performance.now();
      const got = await call();
      found[i].time = Math.min(found[i].time, performance.now() - start);
      found[i].error = largestError(got, wanted);
    }
  }
  const names = exported.gl.getExtension("WEBGL_debug_renderer_info");
  const renderer = exported.gl.getParameter(names.UNMASKED_RENDERER_WEBGL);
  exported.dispose();
  flushing.dispose();
  return { found, renderer };
}
