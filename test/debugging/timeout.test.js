import { readFileSync } from "node:fs";
import { runInNewContext } from "node:vm";
import { compile, jit, lax, np, spec } from "tracefuse";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { evaluateArtefact, loadFiles } from "../support/artefacts.js";
import { expectFailure } from "../support/errors.js";
import { targets } from "../support/targets.js";

const SOURCE = readFileSync(new URL(import.meta.url), "utf8").split("\n");
const lineOf = ({ position }) => SOURCE[position.line - 1];

/** The failure of `action`, under a clock that gains 10 ms each time that it is read. */
const failureOf = async (action) => {
  let now = 0;
  Date.now.mockImplementation(() => 10 * now++);
  try {
    await action();
  } catch (error) {
    return error;
  } finally {
    Date.now.mockReturnValue(0);
  }
  return expect.fail("Nothing was thrown.");
};

const isBelow = (x) => x.max().less(3);
const half = (_, x) => x.mul(0.5);

// Each ends for a step of 1, and never for a step of 0.
const climb = (x, step) => lax.whileLoop(isBelow, (y) => y.add(step), x);
const innerClimbs = (x, step) => lax.foriLoop(0, 2, (_, y) => climb(y, step), x);
function outerClimbs(x, step) {
  const body = (y) => lax.foriLoop(0, 5, half, y).mul(32).add(step);
  return lax.whileLoop(isBelow, body, x);
}
const counted = (x) => lax.foriLoop(0, 2 ** 31 - 1, (_, y) => y.sin(), x);

describe.each(targets)("on %s", (target) => {
  const timeout = 400;
  // The clock stands still, so that a busy machine cannot make a call late.
  beforeEach(() => void vi.spyOn(Date, "now").mockReturnValue(0));
  afterEach(() => vi.restoreAllMocks());

  describe.each([
    ["scalars", 2],
    ["tensors", 40],
  ])("a loop over %s", (_, size) => {
    test.each([
      ["a while loop", climb, "const climb"],
      ["the inner loop", innerClimbs, "const climb"],
      ["the outer loop", outerClimbs, "isBelow, body"],
    ])("%s is stopped and named, and the next call works", async (_, f, line) => {
      const run = jit(f, { target, timeout });
      const error = await failureOf(() => run(np.zeros([size]), 0).read());
      expect(error.code).toBe("timeout");
      expect(lineOf(error)).toContain(line);
      expect([...(await run(np.zeros([size]), 1).read())]).toEqual(Array(size).fill(3));
    });

    test("a huge count is stopped", async () => {
      const error = await failureOf(() => jit(counted, { target, timeout })(np.ones([size])).read());
      expect([error.code, lineOf(error)]).toEqual(["timeout", expect.stringContaining("const counted")]);
    });
  });

  test("loops that look at the clock many times give the right numbers", async () => {
    const [rows, trips] = target === "interpreter" ? [20, 9] : [40, 20_001];
    const add = (i, sum) => sum.add(i);
    function f(zero) {
      const before = lax.foriLoop(0, 10 * trips, (_, n) => n.add(1), zero);
      const row = (total) => {
        const next = lax.cond(
          total.greaterEqual(0),
          (n) => n.add(lax.foriLoop(0, trips, add, zero)),
          (n) => n.neg(),
          total.mul(0),
        );
        return [total.add(1), next.add(total)];
      };
      return lax.scan(row, before, null, { length: rows });
    }
    const [total, sums] = jit(f, { target, timeout: 1e5 })(np.array(0, { dtype: "int32" }));
    expect([...(await total.read())]).toEqual([10 * trips + rows]);
    const expected = Array.from({ length: rows }, (_, i) => (trips * (trips - 1)) / 2 + 10 * trips + i);
    expect([...(await sums.read())]).toEqual(expected);
  });

  test.skipIf(target === "interpreter")("a prepared call that times out keeps its state", async () => {
    const advance = (x, step) => ({ x: climb(x.sub(1), step) });
    const args = [spec("float32", [40]), spec("float32", [])];
    const model = await loadFiles(await compile(advance, args, { target, timeout, carry: { x: "x" } }));
    const call = model.advance.prepare();
    call.inputs.step[0] = 2.25;
    await call.run();
    call.inputs.step[0] = 0;
    const error = await failureOf(() => call.run());
    expect([error.code, error.position.file]).toEqual(["timeout", "timeout.test.js"]);
    call.inputs.step[0] = 1;
    await call.run();
    await call.readState?.();
    expect(call.outputs.x[0]).toBe(3.5);
  });
});

test("an artefact needs no timer", async () => {
  const { files } = await compile(counted, [spec("float32", [1])], { timeout: 20, inline: true });
  const model = evaluateArtefact(files["counted.js"], runInNewContext).loadSync();
  expect(() => model.counted.prepare().run()).toThrow(/timeout of 20 ms/);
});

test("a function with no loop is compiled as it is without a timeout", async () => {
  const args = [spec("float32", [4])];
  expect(await compile(isBelow, args, { timeout: 5 })).toEqual(await compile(isBelow, args));
});

test.each([0, -1, Number.NaN, "5"])("a timeout of %j is refused", (timeout) => {
  expectFailure(() => jit(climb, { timeout }), "invalid-option", "milliseconds");
});
