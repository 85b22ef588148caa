import { jit, lax, np } from "tracefuse";
import { describe, expect, test } from "vitest";
import { targets } from "./support/targets.js";

// Programs that the fuzzer found wrong, each with the value that it must give.

const ramp = (length) => Float32Array.from({ length }, (_, i) => i);

describe.each(targets)("on %s", (target) => {
  describe("a value that is overwritten whole by an older one is not made in that one's place", () => {
    const square = () => np.array(ramp(64), { shape: [8, 8] });
    const overwritten = (y, old) => lax.dynamicUpdateSlice(y.matmul(y), old, [0, 0]);

    test("when the older one is donated", async () => {
      const f = jit(overwritten, { target, donateArgnums: 1 });
      expect(await f(np.ones([8, 8]), square()).read()).toEqual(ramp(64));
    });

    test("when the older one is the state of a loop", async () => {
      const f = jit((y, x) => lax.foriLoop(0, 2, (i, old) => overwritten(y.add(i), old), x), { target });
      expect(await f(np.ones([8, 8]), square()).read()).toEqual(ramp(64));
    });
  });
});
