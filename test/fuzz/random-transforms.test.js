import fc from "fast-check";
import { jit, jvp, np, vjp, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectSame, inputsFor, runs, TIMEOUT } from "../support/random-checks.js";
import { buildProgram, programs } from "../support/random-program.js";
import { sample, sizeOf, tensorFrom } from "../support/tensors.js";

const plain = (x) => ({ dtype: x.dtype, shape: x.shape, data: x.data() });
const smallPrograms = programs.filter(({ shape }) => sizeOf(shape) <= 300);
const interpreted = (f) => jit(f, { target: "interpreter" });

describe("for random programs", { timeout: TIMEOUT }, () => {
  test("vmap(f) equals a loop over f", () => {
    const axes = fc.tuple(fc.constantFrom(0, 1, -1), fc.constantFrom(0, -1, null), fc.boolean());
    const property = fc.property(
      smallPrograms,
      axes,
      fc.constantFrom(1, 2, 3, 5),
      (recipe, [one, other, swap], size) => {
        const { f, bounds } = buildProgram(recipe);
        const inAxes = swap ? [other, one] : [one, other];
        const drawn = Array.from({ length: size }, (_, n) => inputsFor(recipe.shape, recipe.seed + n).map(tensorFrom));
        const examples = drawn.map((pair) => pair.map((x, i) => (inAxes[i] === null ? drawn[0][i] : x)));
        const stacked = (rows, i, axis) =>
          np.stack(
            rows.map((row) => row[i]),
            { axis },
          );
        const batches = inAxes.map((axis, i) => (axis === null ? examples[0][i] : stacked(examples, i, axis)));
        const once = interpreted(f);
        const looped = examples.map((pair) => once(...pair));
        const wanted = looped[0].map((_, i) => plain(stacked(looped, i, 0)));
        expectSame(jit(vmap(f, { inAxes }))(...batches).map(plain), wanted, bounds, "vmap");
      },
    );
    fc.assert(property, runs(60));
  });

  test("jit(f) equals f", () => {
    const property = fc.property(smallPrograms, (recipe) => {
      const { f, bounds } = buildProgram(recipe);
      const inputs = inputsFor(recipe.shape, recipe.seed).map(tensorFrom);
      expectSame(jit(f)(...inputs).map(plain), f(...inputs).map(plain), bounds, "jit");
    });
    fc.assert(property, runs(40));
  });

  test("jvp and vjp are transposes", () => {
    const products = (xs, ys) =>
      xs.flatMap((x, i) => {
        const y = ys[i].data();
        return Array.from(x.data(), (value, j) => value * y[j]);
      });
    const total = (terms) => terms.reduce((sum, term) => sum + term, 0);
    const directions = (xs, seed) => xs.map(({ shape }, i) => tensorFrom(sample(shape, seed + i)));

    const property = fc.property(smallPrograms, (recipe) => {
      const { f } = buildProgram(recipe, { reversible: true });
      const primals = inputsFor(recipe.shape, recipe.seed).map(tensorFrom);
      const tangents = directions(primals, 1);
      const [, slopes] = interpreted(() => jvp(f, primals, tangents))();
      const cotangents = directions(slopes, 3);
      const gradients = interpreted(() => vjp(f, ...primals)[1](cotangents))();
      const forward = products(slopes, cotangents);
      const reverse = products(gradients, tangents);
      const scale = Math.hypot(...[forward, reverse].map((terms) => Math.sqrt(total(terms.map((term) => term ** 2)))));
      expect(Math.abs(total(forward) - total(reverse))).toBeLessThanOrEqual(1e-4 * (scale + 1));
    });
    fc.assert(property, runs(60));
  });
});
