import { compare, outcomeOf } from "./compare.js";
import { allOperations, atOneCallSite, TracefuseError } from "./compiler.js";
import { Dice } from "./dice.js";
import { generate } from "./generate.js";
import { graphOf, runBody } from "./program.js";
import { checkCase, interpreted, plainData, randomSetup, tensorsOf } from "./run.js";
import { shrinkCase, shrinkProgram } from "./shrink.js";

const inputsOf = ({ parameters }) => parameters.map(({ data }) => data);
const caseOf = (program, plainly) => ({
  graph: graphOf(program, plainly),
  inputs: inputsOf(program),
  names: program.names,
});
const stepsOf = ({ steps }) => steps.flatMap((step) => [step, ...step.bodies.flatMap(stepsOf)]);
const readsNamedZero = ({ operands }) =>
  operands.some(({ shape, sizes }) => shape?.some((size, axis) => typeof size !== "number" && sizes[axis] === 0));

/** Like its trace, this counts as the library's own code, in which integers may wrap and bools go unused. */
const runEagerly = (program, inputs) => atOneCallSite(() => runBody(program, tensorsOf(inputs)));

/** Compares the program as it was traced with its plain form, and then, if `eager`, with its run op by op. */
async function checkForms(program, eager, traced) {
  const { fixed, wanted } = traced ?? (await interpreted(caseOf(program)));
  const inputs = inputsOf(program);
  try {
    const steps = stepsOf(program);
    // Lanes and recomputations check and print in an order of their own.
    const ordered = !steps.some(({ effect, bodies }) => effect && bodies.length > 0);
    const agree = async (got, graphs, form) => {
      if (!ordered && (got.failure || wanted.failure)) return undefined;
      const { disagreement } = await compare(got, wanted, { graphs, inputs, loose: true, prints: ordered });
      return disagreement && `${form}, ${disagreement}`;
    };
    if (program.names.size > 0 || steps.some(({ bodies }) => bodies.length > 0)) {
      const plain = await interpreted(caseOf(program, true));
      const disagreement = await agree(plain.wanted, [fixed, plain.fixed], "in its plain form");
      if (disagreement) return disagreement;
    }
    return (
      eager && (await agree(await outcomeOf(() => plainData(runEagerly(program, inputs))), [fixed], "run eagerly"))
    );
  } catch (error) {
    // Some functions refuse a static size of 0, and cannot know that a symbolic size will be that.
    if (error instanceof TracefuseError && stepsOf(program).some(readsNamedZero)) return undefined;
    return `in another form it throws ${error.stack ?? error}`;
  }
}

/** What a run has met, as names to count. */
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
 * Checks the program of `seed` on `target`. Gives `{ exact, features }`, or, for a disagreement that has been shrunk,
 * `{ failure: { message, cases } }`. `judge` stands in for the comparison of a case with the interpreter.
 */
export async function fuzzProgram(seed, target, judge = checkCase) {
  const program = generate(seed, { float64: target !== "webgpu", dataSizes: target !== "webgpu" });
  const dice = new Dice(~seed);
  const setup = randomSetup(dice, target);
  const eager = dice.chance(0.15) && target === "wasm";
  const whole = caseOf(program);
  const reference = await interpreted(whole);

  const { disagreement, exact } = await judge(whole, setup, reference);
  if (disagreement) {
    const kind = (text) => text?.startsWith("it throws");
    const fails = async (each) => kind((await judge(each, setup)).disagreement) === kind(disagreement);
    const short = await shrinkProgram(program, async (each) => fails(caseOf(each)));
    const least = await shrinkCase(caseOf(short), fails);
    const message = `With ${JSON.stringify(setup)}, ${(await judge(least, setup)).disagreement ?? disagreement}`;
    return { failure: { message, cases: { program: least } } };
  }
  if (await checkForms(program, eager, reference)) {
    const least = await shrinkProgram(program, (each) => checkForms(each, eager));
    const message = `Of the steps ${stepsOf(least)
      .map(({ name }) => name)
      .join(", ")}: ${await checkForms(least, eager)}`;
    const cases = { program: caseOf(least) };
    if (message.includes("in its plain form")) cases.plain = caseOf(least, true);
    return { failure: { message, cases } };
  }
  return { exact, features: featuresOf(program, whole.graph) };
}
