import { describe, expect, test } from "vitest";
import { seededRandom } from "../../fuzz/random.js";
import { jit, lax, np, spec, trace, vjp, vmap } from "../../library/index.ts";
import { fftOfParts, inverseFftOfParts, irfftOfParts, rfftToParts } from "../../library/primitives/fourier.ts";
import { targets } from "../support/targets.js";
import { expectTensor, valuesOf } from "../support/tensors.js";

// The primitives, against the sums that define them.

const random = seededRandom(1);
const noise = (shape) =>
  np.array(
    Float32Array.from({ length: shape.reduce((a, b) => a * b) }, () => 2 * random() - 1),
    { shape },
  );

/** The chosen `bins` of the transform of each row: the real parts, and the imaginary ones. */
function definition(re, im, bins) {
  const n = re.shape.at(-1);
  const ims = im?.toArray();
  const sums = re.toArray().flatMap((row, r) =>
    bins.map((bin) =>
      row.reduce(
        ([x, y], a, j) => {
          const angle = (-2 * Math.PI * ((j * bin) % n)) / n;
          const b = ims?.[r][j] ?? 0;
          return [x + a * Math.cos(angle) - b * Math.sin(angle), y + a * Math.sin(angle) + b * Math.cos(angle)];
        },
        [0, 0],
      ),
    ),
  );
  return [0, 1].map((part) => ({ data: sums.map((sum) => sum[part]) }));
}

const upTo = (count) => Array.from({ length: count }, (_, i) => i);

/** A few roundings of float32, at the typical size of a bin. */
const toleranceFor = (n) => ({ rtol: 0, atol: 8e-7 * Math.sqrt(n) });

async function expectParts(parts, wanted, tolerance) {
  for (const [i, part] of parts.entries()) await expectTensor(part, { shape: part.shape, ...wanted[i] }, tolerance);
}

describe.each(targets)("on %s", (target) => {
  // Every radix, first and later; Bluestein's algorithm, which the evaluator starts at a larger prime; odd and even halves.
  test.each([1, 2, 6, 15, 22, 34, 67, 91, 128])("the transforms of length %i", async (n) => {
    const re = noise([5, n]);
    const im = noise([5, n]);
    const bins = Math.floor(n / 2) + 1;
    const all = jit(
      (a, b) => {
        const half = rfftToParts(a);
        return [fftOfParts([a, b]), half, irfftOfParts(half, n).div(n)];
      },
      { target },
    );
    const [whole, half, restored] = all(re, im);
    await expectParts(whole, definition(re, im, upTo(n)), toleranceFor(n));
    await expectParts(half, definition(re, undefined, upTo(bins)), toleranceFor(n));
    await expectTensor(restored, { shape: [5, n], data: await valuesOf(re) }, { rtol: 0, atol: 1e-6 });
  });

  test("one compilation takes a batch of any size", async () => {
    const f = jit(rfftToParts, { target, specs: [spec("float32", ["batch", 24])] });
    for (const rows of [0, 1, 7]) {
      const x = noise([rows, 24]);
      await expectParts(f(x), definition(x, undefined, upTo(13)), toleranceFor(24));
    }
  });

  test("a loop of small transforms: four of them scale by the square of the length", async () => {
    const x = noise([2, 4]);
    const f = jit(([re, im]) => lax.foriLoop(0, 4, (_, parts) => fftOfParts(parts), [re, im]), { target });
    const wanted = x.toArray().map((part) => ({ data: part.map((value) => 16 * value) }));
    await expectParts(f(x), wanted, { rtol: 0, atol: 1e-5 });
  });
});

test.each([2 ** 16, 30011])("a long transform of %i keeps its accuracy", async (n) => {
  const re = noise([1, n]);
  const im = noise([1, n]);
  const bins = [0, 1, 12345, n - 1];
  const parts = jit((a, b) => fftOfParts([a, b]))(re, im).map((part) => part.get(0, bins));
  await expectParts(parts, definition(re, im, bins), toleranceFor(n));
});

test.each([5, 6])("each transpose is the adjoint, at length %i", (n) => {
  const bins = Math.floor(n / 2) + 1;
  const dot = (xs, ys) => xs.reduce((sum, x, i) => sum + x.mul(ys[i]).sum().item(), 0);
  const maps = [
    [(re, im) => inverseFftOfParts([re, im]), [n, n]],
    [(re) => [fftOfParts([re, np.zeros([2, n])])[1]], [n]],
    [rfftToParts, [n]],
    [(re, im) => [irfftOfParts([re, im], n)], [bins, bins]],
  ];
  for (const [f, lengths] of maps) {
    const xs = lengths.map((length) => noise([2, length]));
    const [ys, pull] = vjp(f, ...xs);
    const cotangents = ys.map(({ shape }) => noise(shape));
    expect(dot(pull(cotangents), xs)).toBeCloseTo(dot(cotangents, ys), 4);
  }
});

test("vmap shares a part between the examples, and keeps one op", async () => {
  const re = noise([3, 8]);
  const im = noise([8]);
  const f = vmap((part) => fftOfParts([part, im]));
  await expectParts(f(re), definition(re, np.broadcastTo(im, [3, 8]), upTo(8)), toleranceFor(8));
  expect(String(trace(f, [re])).match(/= fft /g)).toHaveLength(1);
});
