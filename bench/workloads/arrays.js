// Host arrays: `{ data, shape }` with `data` a row-major Float32Array, or Int32Array for tokens.

export const sizeOf = (shape) => shape.reduce((size, length) => size * length, 1);

/** Applies `f` to each value of a record. */
export const mapValues = (record, f) =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, f(value, name)]));

/** Groups the parameters named like `0.wq` into one record for each layer. */
export function layersOf(params) {
  const layers = [];
  for (const [key, value] of Object.entries(params)) {
    const [index, name] = key.split(".");
    if (name) layers[index] = { ...layers[index], [name]: value };
  }
  return layers;
}

/** Numbers in [0, 1) from a 32-bit linear congruential generator. */
export function seededRandom(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/** Makers of random arrays. They draw the same values in every process. */
export function randomArrays() {
  const random = seededRandom(1);
  const uniform = (shape, low = -1, high = -low) => ({
    data: new Float32Array(sizeOf(shape)).map(() => low + (high - low) * random()),
    shape,
  });
  return {
    uniform,
    /** Scaled so that a layer, whose outputs are the last axis, keeps the variance of its input. */
    weights: (shape) => uniform(shape, -Math.sqrt(3 / sizeOf(shape.slice(0, -1)))),
    integers: (shape, limit) => ({ data: Int32Array.from(uniform(shape, 0, limit).data), shape }),
    oneHot(rows, classes) {
      const data = new Float32Array(rows * classes);
      for (let row = 0; row < rows; row++) data[row * classes + Math.floor(random() * classes)] = 1;
      return { data, shape: [rows, classes] };
    },
  };
}

/** Reorders axes that are named by letters: `relayout(image, "NHWC", "NCHW")`. */
export function relayout({ data, shape }, from, to) {
  const axes = [...to].map((letter) => from.indexOf(letter));
  const strides = axes.map((axis) => sizeOf(shape.slice(axis + 1)));
  const newShape = axes.map((axis) => shape[axis]);
  const moved = data.map((_, index) => {
    let source = 0;
    for (let axis = axes.length - 1, rest = index; axis >= 0; axis--) {
      source += (rest % newShape[axis]) * strides[axis];
      rest = Math.floor(rest / newShape[axis]);
    }
    return data[source];
  });
  return { data: moved, shape: newShape };
}

/** Turns a convolution program that wants NCHW images and OIHW weights into one for the workload's NHWC and HWIO. */
export const channelsFirst = (program) => async (data, options) => {
  const images = new Map(data.calls.map((call) => [call, { x: relayout(call.x, "NHWC", "NCHW") }]));
  const calls = [...images.values()];
  const w = relayout(data.constants.w, "HWIO", "OIHW");
  const runner = await program({ ...data, calls, constants: { w } }, options);
  const shape = calls[0].x.shape.with(1, w.shape[0]);
  return {
    ...runner,
    run: (call) => runner.run(images.get(call)),
    toReferenceLayout: (output) => relayout({ data: output, shape }, "NCHW", "NHWC").data,
  };
};
