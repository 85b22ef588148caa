import { loadFiles } from "../../test/support/artefacts.js";
import { compare, outcomeOf } from "./compare.js";
import { compile, interpret, makeExecutable, parseIR, passSettings, specialize, tensorOf } from "./compiler.js";

// A case is `{ graph, inputs, names }`: a graph, plain data for its parameters, and the values of its named sizes.

export const tensorsOf = (inputs) => inputs.map((input) => tensorOf({ ...input, data: input.data.slice() }));

export const plainData = (tensors) =>
  Promise.all(tensors.map(async (x) => ({ dtype: x.dtype, shape: x.shape, data: await x.read() })));

/** A way to run a graph on `target`: through an artefact or as `jit` does, and with which options. */
export function randomSetup(dice, target) {
  const artefact = dice.chance(0.25);
  const some = (probability, options) => (dice.chance(probability) ? options : {});
  return {
    artefact,
    passes: { optimize: dice.chance(0.85), verify: true },
    donate: !artefact && dice.chance(0.2),
    options: {
      target,
      ...some(0.1, { debug: { disableConstantFolding: true } }),
      ...some(0.05, { fastMath: true }),
      ...some(0.05, { timeout: 600_000 }),
      ...some(0.1, { deterministic: true }),
      ...some(target === "wasm" && !artefact ? 0.1 : 0, { threads: 2 }),
    },
  };
}

/** A function that runs `graph` on plain data. An artefact is compiled from the graph's IR text. */
async function prepare(graph, { artefact, donate, options }) {
  if (artefact) {
    const parsed = parseIR(String(graph), { weights: graph.weights });
    if (String(parsed) !== String(graph)) throw new Error("The IR text changes when it is read and printed again.");
    const model = await loadFiles(await compile(parsed, options));
    return async (inputs) => [await model[graph.name](...inputs)].flat();
  }
  const donated = donate ? new Map(graph.parameters.map((_, i) => [i, "any"])) : undefined;
  const executable = makeExecutable(graph, { ...options, donated });
  return (inputs) => plainData(executable(tensorsOf(inputs)));
}

export async function interpreted({ graph, inputs, names }) {
  const fixed = specialize(graph, names);
  return { fixed, wanted: await outcomeOf(() => interpret(fixed, inputs)) };
}

/** Compares a target with the interpreter. The second of two calls is judged, as it finds its memory dirty. */
export async function checkCase(given, setup, reference) {
  const { fixed, wanted } = reference ?? (await interpreted(given));
  const { graph, inputs } = given;
  const { target, fastMath } = setup.options;
  const usual = { ...passSettings };
  Object.assign(passSettings, setup.passes);
  try {
    const run = await prepare(graph, setup);
    await outcomeOf(() => run(inputs));
    const got = await outcomeOf(() => run(inputs));
    return await compare(got, wanted, { graphs: [fixed], inputs, loose: target === "webgpu" || fastMath, fastMath });
  } catch (error) {
    return { disagreement: `it throws ${error.stack ?? error}` };
  } finally {
    Object.assign(passSettings, usual);
  }
}
