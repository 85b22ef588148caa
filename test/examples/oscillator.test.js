import { jit, np, spec, trace, valueAndGrad } from "tracefuse";
import { expect, test, vi } from "vitest";
import { loss, simulate } from "../../examples/oscillator/solver.ts";
import { modes } from "../support/targets.js";
import { expectTensor } from "../support/tensors.js";

const oscillator = (k, c) => ({ k: np.array(k), c: np.array(c) });
const FIVE_PLACES = { rtol: 0, atol: 6e-6 };

test.each(modes)("the gradient through 1,000 steps of RK4, %s", async (_, prepare) => {
  const observed = simulate(oscillator(4, 0.3), 1000);
  const [value, { k, c }] = prepare(valueAndGrad(loss))(oscillator(3.5, 0.5), observed);
  await expectTensor(value, { data: [0.03957] }, FIVE_PLACES);
  await expectTensor(k, { data: [-0.09066] }, FIVE_PLACES);
  await expectTensor(c, { data: [0.06888] }, FIVE_PLACES);
});

test("the size of the graph does not depend on the number of steps", () => {
  const lines = (steps) =>
    String(trace(jit(valueAndGrad(loss)), [oscillator(1, 1), spec("float32", [steps])])).split("\n").length;
  expect(lines(1_000_000)).toBe(lines(10));
});

test("the example recovers the oscillator from noisy data", async () => {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  await import("../../examples/oscillator/main.ts");
  const [, k, c] = /k = ([\d.]+).*c = ([\d.]+)/.exec(log.mock.calls[0][0]);
  log.mockRestore();
  expect(Number(k)).toBeCloseTo(4, 1);
  expect(Number(c)).toBeCloseTo(0.3, 1);
});
