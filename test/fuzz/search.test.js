import { expect, test } from "vitest";
import { runSweep } from "../../bench/search/cliffs.js";
import { chained, cut, programFor } from "../../bench/search/cuts.js";

// The searches of bench/search.js.

test.each([54, 69, 105])("the halves of program %i give what the whole does", (seed) => {
  const program = programFor(seed);
  const [whole] = chained([program])();
  expect(program.steps.length).toBeGreaterThan(1);
  for (let position = 1; position < program.steps.length; position++) {
    const halves = cut(program, position);
    expect(halves.map(({ steps }) => steps.length)).toEqual([position, program.steps.length - position]);
    const wanted = whole.data();
    const got = chained(halves)().at(-1).data();
    expect(got).toHaveLength(wanted.length);
    expect(got.findIndex((value, i) => !(Math.abs(value - wanted[i]) < 1e-3 || Object.is(value, wanted[i])))).toBe(-1);
  }
});

test("a sweep marks a size that takes far longer than its work accounts for", () => {
  const shapes = (size) => [[size === 2 ? 2_000_000 : 8]];
  const rows = runSweep({ f: (x) => x.sin().sum(), sizes: [1, 2, 3], shapes, work: () => 1 });
  expect(rows.map(({ slowdown }) => slowdown > 10)).toEqual([false, true, false]);
});
