import { expect } from "vitest";
import { compare } from "../../fuzz/programs/compare.js";
import { generate } from "../../fuzz/programs/generate.js";
import { runInterpreter } from "../../fuzz/programs/run.js";
import { finiteTheme } from "../../fuzz/programs/themes.js";

// RANDOM_GRAPHS=2000 RANDOM_SEED=7 tries more programs, and other ones.
const FIRST_SEED = Number(process.env.RANDOM_SEED ?? 2026);
export const TIMEOUT = process.env.RANDOM_GRAPHS ? 0 : undefined;

/** Yields `[program, seed]` for `count` programs of the fuzzer's `finiteTheme` that `accept` passes. */
export function* finitePrograms(count, { float64 = true, accept = () => true, ...settings } = {}) {
  let left = Number(process.env.RANDOM_GRAPHS ?? count);
  for (let seed = FIRST_SEED; left > 0; seed++) {
    const program = generate(seed, { float64, theme: finiteTheme(settings) });
    if (program.parameters.length === 0 || !accept(program)) continue;
    left--;
    yield [program, seed];
  }
}

/** Expects `results` to be the interpreter's results for a case, up to rounding. `freedom` is passed on to `compare`. */
export async function expectInterpreterAgrees(results, given, label, { graphs = [], ...freedom } = {}) {
  const { fixed, wanted } = await runInterpreter(given);
  const options = { graphs: [fixed, ...graphs], inputs: given.inputs, ...freedom };
  const { disagreement } = await compare({ results, printed: [] }, wanted, options);
  expect(disagreement, label).toBeUndefined();
}
