import { loadFiles } from "../../test/support/artefacts.js";
import { compare, outcomeOf } from "./compare.js";
import { compile, interpret, makeExecutable, parseIR, passSettings, specialize, tensorOf } from "./tracefuse.js";

// A case is `{ graph, inputs, names }`: a graph, plain data for its parameters, and the values of its named sizes.

export const toTensors = (inputs) => inputs.map((input) => tensorOf({ ...input, data: input.data.slice() }));

export const readTensors = (tensors) =>
  Promise.all(tensors.map(async (x) => ({ dtype: x.dtype, shape: x.shape, data: await x.read() })));

/** A way to run a graph on `target`: through an artefact or as `jit` does, and with which options. */
export function randomSetup(rng, target) {
  const artefact = rng.chance(0.25);
  const some = (probability, options) => (rng.chance(probability) ? options : {});
  return {
    artefact,
    passes: { optimize: rng.chance(0.85), verify: true },
    donate: !artefact && rng.chance(0.2),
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
  return (inputs) => readTensors(executable(toTensors(inputs)));
}

/** Returns the graph of a case with its sizes `fixed`, and the `wanted` outcome. */
export async function runInterpreter({ graph, inputs, names }) {
  const fixed = specialize(graph, names);
  return { fixed, wanted: await outcomeOf(() => interpret(fixed, inputs)) };
}

/** Compares a target with the interpreter. It checks the second of two calls, whose memory is no longer zeroed. */
export async function checkCase(given, setup, reference) {
  const { fixed, wanted } = reference ?? (await runInterpreter(given));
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
