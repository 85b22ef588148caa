import { Rng } from "../random.js";
import { compare, outcomeOf } from "./compare.js";
import { generate } from "./generate.js";
import { caseOf, inputsOf, runBody } from "./program.js";
import { checkCase, randomSetup, readTensors, runInterpreter, toTensors } from "./run.js";
import { shrinkCase, shrinkProgram } from "./shrink.js";
import { allOperations, TracefuseError, withSharedLocation } from "./tracefuse.js";

const stepsOf = ({ steps }) => steps.flatMap((step) => [step, ...step.bodies.flatMap(stepsOf)]);
const readsNamedZero = ({ operands }) =>
  operands.some(({ shape, sizes }) => shape?.some((size, axis) => typeof size !== "number" && sizes[axis] === 0));

/** As in the trace, the steps count as the library's own code, so an integer may wrap and a bool may go unused. */
const runEagerly = (program, inputs) => withSharedLocation(() => runBody(program, toTensors(inputs)));

/** Compares the traced program with its plain form and, if `eager`, with an eager run. Returns any disagreement. */
async function checkForms(program, eager, traced) {
  const { fixed, wanted } = traced ?? (await runInterpreter(caseOf(program)));
  const inputs = inputsOf(program);
  try {
    const steps = stepsOf(program);
    // Under vmap or checkpoint, checks and prints happen in another order than in the plain form.
    const ordered = !steps.some(({ effect, bodies }) => effect && bodies.length > 0);
    const agree = async (got, graphs, form) => {
      if (!ordered && (got.failure || wanted.failure)) return undefined;
      const { disagreement } = await compare(got, wanted, { graphs, inputs, loose: true, prints: ordered });
      return disagreement && `${form}, ${disagreement}`;
    };
    if (program.names.size > 0 || steps.some(({ bodies }) => bodies.length > 0)) {
      const plain = await runInterpreter(caseOf(program, true));
      const disagreement = await agree(plain.wanted, [fixed, plain.fixed], "in its plain form");
      if (disagreement) return disagreement;
    }
    return (
      eager && (await agree(await outcomeOf(() => readTensors(runEagerly(program, inputs))), [fixed], "run eagerly"))
    );
  } catch (error) {
    // Some functions refuse a static size of 0, and cannot know that a symbolic size will be that.
    if (error instanceof TracefuseError && stepsOf(program).some(readsNamedZero)) return undefined;
    return `in another form it throws ${error.stack ?? error}`;
  }
}

/** The ops, dtypes, steps and kinds of shape in a program, for `--coverage`. */
function featuresOf(program, graph) {
  const operations = allOperations(graph);
  const types = operations.flatMap(({ results }) => results.map(({ type }) => type));
  const slots = program.steps.flatMap(({ results }) => results);
  return new Set([
    ...operations.map(({ kind }) => `op ${kind}`),
    ...types.map(({ dtype }) => `dtype ${dtype}`),
    ...stepsOf(program).map(({ name }) => `step ${name}`),
    ...(slots.some(({ sizes }) => sizes.includes(0)) ? ["shape empty"] : []),
    ...(slots.some(({ shape }) => shape.some((size) => typeof size !== "number")) ? ["shape symbolic"] : []),
  ]);
}

/**
 * Checks the program of `seed` on `target`. Returns `{ exact, features }`, or, for a disagreement that has been shrunk,
 * `{ failure: { message, cases } }`. A test can plant a bug by passing its own `judge`.
 */
export async function fuzzProgram(seed, target, judge = checkCase) {
  const program = generate(seed, { float64: target !== "webgpu", dataSizes: target !== "webgpu" });
  const rng = new Rng(~seed);
  const setup = randomSetup(rng, target);
  const eager = rng.chance(0.15) && target === "wasm";
  const whole = caseOf(program);
  const reference = await runInterpreter(whole);

  const { disagreement, exact } = await judge(whole, setup, reference);
  if (disagreement) {
    const isCrash = (text) => text?.startsWith("it throws");
    const fails = async (each) => isCrash((await judge(each, setup)).disagreement) === isCrash(disagreement);
    const short = await shrinkProgram(program, async (each) => fails(caseOf(each)));
    const least = await shrinkCase(caseOf(short), fails);
    const message = `With ${JSON.stringify(setup)}, ${(await judge(least, setup)).disagreement ?? disagreement}`;
    return { failure: { message, cases: { program: least } } };
  }
  if (await checkForms(program, eager, reference)) {
    const least = await shrinkProgram(program, (each) => checkForms(each, eager));
    const names = stepsOf(least).map(({ name }) => name);
    const message = `Of the steps ${names.join(", ")}: ${await checkForms(least, eager)}`;
    const cases = { program: caseOf(least) };
    if (message.includes("in its plain form")) cases.plain = caseOf(least, true);
    return { failure: { message, cases } };
  }
  return { exact, features: featuresOf(program, whole.graph) };
}
