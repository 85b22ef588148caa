import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, test, vi } from "vitest";

// Filling gigabytes takes minutes on a busy machine.
vi.setConfig({ testTimeout: 600_000 });

function run(script, ...args) {
  const path = fileURLToPath(new URL(`../support/${script}.js`, import.meta.url));
  return JSON.parse(execFileSync(process.execPath, ["--max-old-space-size=2000", path, ...args], { encoding: "utf8" }));
}

test("every kind of kernel is right across 2 GiB, above it, and at the end of 4 GiB", () => {
  expect(run("high-addresses")).toEqual({ runs: 300, faults: [] });
});

test("a temporary of more than 2 GiB is right, and so are those that lie after it", () => {
  // The last of 24,000 values of i % 7 is 3, and the largest is 6.
  expect(run("large-programs", "temporary")).toEqual([24_000, 4 * 24_000 + 1000, 1004, 7 * 24_000]);
});

test("the inputs and results of a prepared call may end beyond 2 GiB", () => {
  expect(run("large-programs", "arguments")).toEqual([true, 5, 7, 6, 10]);
});

test("a value that is never stored may pass 2³² elements, and an axis may have 2³¹ - 1", () => {
  expect(run("large-programs", "views")).toEqual([3, 4, 1024, 2 ** 31, 2 ** 31]);
});

test("after the host has refused memory, the next call works and no tensor is lost", () => {
  const refused = { code: "out-of-memory", bytes: expect.closeTo(4e8, -6) };
  const small = [2, 1002, 1001, 1002];
  const wanted = [7000, 2, refused, small, 10_000, "out-of-memory", 1, refused, small];
  expect(run("large-programs", "refusal")).toEqual(wanted);
});

test("a loop that traces without end, and calls that double at each level, are stopped within 2 GB", () => {
  expect(run("large-programs", "endless")).toEqual([
    expect.stringMatching(/^limit-exceeded: .* 500001 ops. The limit is 500000.* lax.scan/),
    expect.stringMatching(/^limit-exceeded: .* 1000001 ops. The limit is 1000000/),
    2,
  ]);
});
