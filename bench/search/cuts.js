import { stageText } from "../../dist/compiler/stages.js";
import { generate } from "../../fuzz/programs/generate.js";
import { graphOf, programOf, runBody } from "../../fuzz/programs/program.js";
import { stepsNamed } from "../../fuzz/programs/themes.js";
import { jit, tensorOf } from "../../fuzz/programs/tracefuse.js";
import { shortestTimes } from "./time.js";

// The fuzzer's programs, at the sizes of real ones. Each is timed whole, and as two functions for each place to cut it.

const STEPS = stepsNamed(
  "arithmetic arithmetic arithmetic unary smooth smooth select transpose transpose reshape slice slice pad broadcast " +
    "concatenate stack reduce reduce normalize extremePosition pool matmul matmul matmul convolve convolve layer",
);

const SHAPES = [
  [512, 512],
  [1000, 250],
  [128, 1536],
  [50_000, 3],
  [12, 128, 128],
  [8, 100, 384],
  [1, 16_000, 16],
  [1, 56, 56, 64],
  [1, 256, 256, 3],
  [1, 32, 96, 96],
  [4, 28, 28, 32],
];

const theme = () => ({
  steps: STEPS,
  sizes: [1, 2, 3, 4, 10, 32, 64, 100, 256],
  maxElements: 600_000,
  maxSteps: 5,
  names: new Map(),
  dtypes: ["float32"],
  // Subnormal numbers would slow some processors down.
  draw: (rng) => 0.25 + rng.random(),
  start: (builder) => builder.newInput("float32", builder.pick(SHAPES), { constant: false }),
});

// A shorter program is mostly the cost of a call.
const LEAST_MILLISECONDS = 0.05;

/** The program of `seed`, for its last result alone. */
export function programFor(seed) {
  const { steps, results } = generate(seed, { float64: false, dataSizes: false, theme });
  return programOf(steps, results.slice(0, 1));
}

/** The steps of `program` before `position` and those from there on, as two programs. */
export function cut({ steps, results }, position) {
  const second = programOf(steps.slice(position), results);
  const before = steps.slice(0, position);
  const passed = second.parameters.filter((slot) => before.some((step) => step.results.includes(slot)));
  return [programOf(before, passed), second];
}

/** A function that runs `parts` one after another, each under a `jit` of its own. It returns the results of them all. */
export function chained(parts) {
  const inputs = parts.flatMap(({ parameters }) => parameters).filter((slot) => slot.data);
  const values = new Map(inputs.map((slot) => [slot, tensorOf(slot.data)]));
  const functions = parts.map((part) => jit((...tensors) => runBody(part, tensors, false)));
  return () =>
    parts.flatMap(({ parameters, results }, i) => {
      const tensors = functions[i](...parameters.map((slot) => values.get(slot)));
      for (const [j, slot] of results.entries()) values.set(slot, tensors[j]);
      return tensors;
    });
}

/** The cut of the program of `seed` that gains most, if the whole takes over `ratio` times as long as its halves. */
export function findCut(seed, ratio) {
  const program = programFor(seed);
  if (program.steps.length < 2) return undefined;
  const runWhole = chained([program]);
  if (shortestTimes([runWhole])[0] < LEAST_MILLISECONDS) return undefined;
  const findings = [];
  for (let position = 1; position < program.steps.length; position++) {
    const runs = [runWhole, chained(cut(program, position))];
    const loses = ([whole, halves]) => whole > ratio * halves;
    if (!loses(shortestTimes(runs))) continue;
    const [whole, halves] = shortestTimes(runs, 4);
    if (loses([whole, halves])) findings.push({ program, position, whole, halves });
  }
  return findings.sort((a, b) => a.halves / a.whole - b.halves / b.whole)[0];
}

export function describeCut({ program, position }) {
  const steps = program.steps.map(({ name, results }) => `${name} [${results[0].sizes}]`);
  return `[${program.steps[0].operands.find((slot) => slot.sizes).sizes}] ${steps.toSpliced(position, 0, "|").join(" ")}`;
}

export const kernelsOf = (program) => stageText(graphOf(program), "kernels", {});
