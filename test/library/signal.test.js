import { describe, expect, test } from "vitest";
import { grad, jit, np, parseIR, spec, trace, vmap } from "../../library/index.ts";
import { expectFailure } from "../support/errors.js";
import { targets } from "../support/targets.js";
import { CLOSE, expectTensor } from "../support/tensors.js";

// The values of np.fft and its neighbours are in fixtures/jax/fourier.cases.json. Here are sizes, transformations and errors.

const vector = (name) => spec("float32", [name]);
const expectVector = (tensor, data) => expectTensor(tensor, { shape: [data.length], data }, CLOSE);

describe.each(targets)("with symbolic sizes, on %s", (target) => {
  test("n cuts a signal off or pads it", async () => {
    const f = jit((x) => np.real(np.fft.rfft(x, { n: 4 })), { target, specs: [vector("t")] });
    await expectVector(f(np.array([1, 2])), [3, 1, -1]);
    await expectVector(f(np.array([1, 2, 3, 4, 5])), [10, -2, -2]);
  });

  test("either operand of a correlation may be the longer", async () => {
    const modes = (a, v) => ["full", "same", "valid"].map((mode) => np.correlate(a, v, { mode }));
    const f = jit(modes, { target, specs: [vector("n"), vector("m")] });
    const long = np.array([1, 2, 3]);
    const short = np.array([1, 10]);
    const wanted = [
      [10, 21, 32, 3],
      [10, 21, 32],
      [21, 32],
    ];
    for (const [i, result] of f(long, short).entries()) await expectVector(result, wanted[i]);
    for (const [i, result] of f(short, long).entries()) await expectVector(result, wanted[i].toReversed());
  });

  test("windows, frequencies and polynomials", async () => {
    const all = (x) => {
      const [n] = x.shape;
      return [np.hanning(n), np.fft.fftshift(np.fft.fftfreq(n)), np.polyval(x, [2]), np.polyder(x), np.polyadd(x, [1])];
    };
    const results = jit(all, { target, specs: [vector("n")] })(np.array([1, 0, 0, 2, 3]));
    const wanted = [[0, 0.5, 1, 0.5, 0], [-0.4, -0.2, 0, 0.2, 0.4], [23], [4, 0, 0, 2], [1, 0, 0, 2, 4]];
    for (const [i, result] of results.entries()) await expectVector(result, wanted[i]);
  });
});

test.each(targets)("by Parseval's theorem, the energy of a spectrum has the gradient 2x, on %s", async (target) => {
  const energy = (x) =>
    np
      .abs(np.fft.fft2(x, { norm: "ortho" }))
      .square()
      .sum();
  const data = [1, 2, 4, -3, 0.5, 7, 2, 2, -1, 6, 1, 3];
  const gradients = jit(vmap(grad(energy)), { target })(np.array(data, { shape: [2, 2, 3] }));
  await expectTensor(gradients, { shape: [2, 2, 3], data: data.map((x) => 2 * x) }, CLOSE);
});

test("float64 is transformed in float64", async () => {
  const x = np.array(Float64Array.of(1 + 2 ** -40, 1, 1, 1, 1, 1));
  for (const run of [(f) => f, jit]) {
    const spectrum = run((values) => np.fft.rfft(values))(x);
    expect(spectrum.dtype).toBe("complex64");
    expect(spectrum.data()[6]).toBe(2 ** -40);
  }
});

test("a transform is read back from its text", () => {
  const text = String(trace((x) => np.fft.irfft(np.fft.rfft(x), { n: 5 }), [spec("float32", ["batch", 5])]));
  expect(String(parseIR(text))).toBe(text);
});

test.each([
  [() => np.fft.fft([1, 2], { n: 0 }), "invalid-argument", "The n of np.fft.fft must be positive"],
  [() => np.fft.fft([1, 2], { axis: 1 }), "invalid-axis", "np.fft.fft got axis 1"],
  [() => np.fft.fft([1, 2], { norm: "unit" }), "invalid-option", "The norm of np.fft.fft"],
  [() => np.fft.fft([1, 2], 4, 0, "ortho", 1), "invalid-option", "np.fft.fft takes only n, axis, norm by position"],
  [() => np.fft.fft([1, 2], {}, { n: 4 }), "invalid-option", "np.fft.fft takes no options as argument 3"],
  [() => np.fft.fft2([1, 2]), "invalid-axis", "np.fft.fft2"],
  [() => np.fft.fftn([[1]], { axes: [0, -2] }), "invalid-axis", "twice"],
  [() => np.fft.fftn([[1]], { axes: [0], s: [1, 1] }), "invalid-argument", "The s of np.fft.fftn"],
  [() => np.fft.rfft(np.fft.fft([1, 2])), "dtype-mismatch", "np.fft.rfft needs real values"],
  [() => np.fft.irfft([1]), "shape-mismatch", "Give the option n"],
  [() => trace(np.fft.fft, [vector("t")]), "unsupported", "whose size t is symbolic"],
  [() => np.fft.fftfreq(4, { dtype: "int32" }), "dtype-mismatch", "np.fft.fftfreq"],
  [() => np.convolve([[1]], [1]), "shape-mismatch", "np.convolve needs two vectors"],
  [() => np.correlate([1], [1], { mode: "wrap" }), "invalid-option", "The mode of np.correlate"],
  [() => np.polyval(1, 2), "shape-mismatch", "np.polyval"],
  [() => np.polyint([1], { m: 2, k: [1, 2, 3] }), "shape-mismatch", "the constants k"],
  [() => np.hanning(-1), "invalid-argument", "np.hanning"],
])("bad input %# is named", (action, code, words) => expectFailure(action, code, words));

test("integers take JAX's dtypes", () => {
  const wrapped = np.polyval(Uint8Array.of(200, 100), Uint8Array.of(3));
  expect([wrapped.dtype, wrapped.toArray()]).toEqual(["uint8", [188]]);
  expect(np.polyval(Int32Array.of(2, 1), 0.25).toArray()).toBe(1.5);
  const signal = np.fft.irfft(BigInt64Array.of(2n ** 40n + 2n, 0n));
  expect([signal.dtype, signal.toArray()]).toEqual(["float64", [2 ** 39 + 1, 2 ** 39 + 1]]);
});
