import { describe, expect, test } from "vitest";
import { LOOPS } from "../../bench/scale/loops.js";
import { runCase } from "../../bench/scale/run.js";

// Each case runs in a process with a capped heap, and checks its own result against plain JavaScript or a closed form.

describe("a program of 10,000 ops or 1,000 layers gives the right result", () => {
  test.each([
    ["chain-mixed", "jit"],
    // A hundredth of it is one kernel of over 8,192 locals.
    ["chain-mixed", "artefact"],
    ["scan-scalar", "text"],
    ["layers-symbolic", "artefact"],
  ])("%s through %s", async (name, path) => {
    const { peak } = await runCase(name, { path });
    expect(peak).toBeLessThan(1024);
  });
});

test("the peak of a case is its own, however large the process that starts it", async () => {
  const ballast = Buffer.alloc(2 ** 29, 1);
  const { peak } = await runCase("chain-vector", { factor: 0.01 });
  expect(peak).toBeGreaterThan(50);
  expect(peak).toBeLessThan(ballast.length / 2 ** 20);
});

describe("a loop that never yields stays within its memory", () => {
  test.each(["shapes-jit", "calls-tensors", "calls-eager", "calls-artefact"])("%s", async (name) => {
    const { added, retained } = await runCase(name);
    expect(added.rss).toBeLessThan(LOOPS[name].megabytes);
    expect(retained.heap).toBeLessThan(LOOPS[name].megabytes / 2);
  });
});

test("20,000 jitted functions work side by side", async () => {
  const { retained } = await runCase("functions-kept", { seconds: 600 });
  expect(retained.heap).toBeLessThan(400);
}, 600_000);
