import { jit, lax, nn, np, optim, spec, trace, vjp, vmap } from "tracefuse";
import { expect, onTestFinished, test, vi } from "vitest";

/** How often tracing `f` on a float scalar warns. */
function warningsOf(f) {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  trace(f, [spec("float32", [])]);
  return warn.mock.calls.length;
}

const positive = (x) => x.greater(0);
const flags = (x) => positive(x).reshape(1);

test.each([
  (x) => np.lexsort(flags(x)),
  (x) => np.pad(flags(x), 0, { constantValues: flags(x) }),
  (x) => np.unstack(positive(np.tile(x, 2)))[0],
  (x) => np.zerosLike(positive(x)),
  (x) => np.isnan(positive(x)),
  (x) => vjp(nn.relu, x)[0],
  (x) => jit((y, _) => y)(x, positive(x)),
  (x) => vmap((y, _) => y, { inAxes: [0, null] })(x.reshape(1), positive(x)),
  (x) => lax.switch(0, [() => x], { flag: positive(x) }),
  (x) => optim.clipByGlobalNorm(x).update({}, null),
])("%s does not warn", (f) => {
  expect(warningsOf(f)).toBe(0);
});

test.each([
  (x) => (np.isfinite(x) ? x : 0),
  (x) => (np.all(positive(x)) ? x : 0),
  (x) => (np.allclose(x, 1) ? x : 0),
  (x) => (flags(x).get(0) ? x : 0),
  (x) => (jit(positive)(x) ? x : 0),
  (x) => lax.foriLoop(0, 2, (i) => (np.less(i, 1) ? x : x.neg()), x),
  (x) => lax.associativeScan((a, b) => (np.any(a.less(b)) ? a : b), np.tile(x, 2)),
])("%s warns", (f) => {
  expect(warningsOf(f)).toBeGreaterThan(0);
});
