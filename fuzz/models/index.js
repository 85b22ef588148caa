import { loadOnnx } from "../../dist/formats/onnx.js";
import { loadFiles } from "../../test/support/artefacts.js";
import { compile, jit, spec } from "../programs/compiler.js";
import { Dice } from "../programs/dice.js";
import { Draft, inputsAt } from "./draft.js";
import { STEPS } from "./steps.js";

const NAMES = ["n", "m", "k"];
const CALLS = 8;

const anySize = (dice) => dice.pick([0, 1, 1, 1, 2, 2, 3, 4, 5, 6, 10]);

/** A random model with dynamic axes, which runs at the sizes `draft.base`. */
function generate(dice) {
  const ports = Array.from({ length: dice.between(1, 3) }, (_, i) => ({
    name: `x${i}`,
    shape: Array.from({ length: dice.between(1, 3) }, () => (dice.chance(0.7) ? dice.pick(NAMES) : dice.between(1, 3))),
  }));
  // Names that are equal at the base sizes let ops join them, and then differ in other calls.
  const shared = dice.between(2, 4);
  const base = Object.fromEntries(NAMES.map((name) => [name, dice.chance(0.7) ? shared : dice.between(1, 4)]));
  const draft = new Draft(dice, ports, base);
  const steps = [];
  for (let wanted = dice.between(1, 6), tries = 0; steps.length < wanted && tries < 60; tries++) {
    const name = dice.chance(0.25)
      ? dice.pick(["binary", "expand", "reshape", "slice"])
      : dice.pick(Object.keys(STEPS));
    if (draft.attempt(() => STEPS[name](draft))) steps.push({ name, end: draft.nodes.length });
  }
  return { draft, steps };
}

async function outcomeOf(call) {
  try {
    return { results: await call() };
  } catch (error) {
    if (error.name !== "TracefuseError") throw error;
    return { error };
  }
}

const plain = (tensors) =>
  Object.fromEntries(Object.entries(tensors).map(([name, x]) => [name, { shape: x.shape, data: x.data() }]));

async function compiled(model, asArtefact) {
  const specs = [Object.fromEntries(model.inputs.map(({ name, dtype, shape }) => [name, spec(dtype, shape)]))];
  if (!asArtefact) {
    const jitted = jit(model.call, { specs });
    return (inputs) => plain(jitted(inputs));
  }
  const [method] = Object.values(await loadFiles(await compile(model.call, specs)));
  return (inputs) => method(plain(inputs));
}

function differenceBetween(got, wanted) {
  for (const [name, { shape, data }] of Object.entries(wanted)) {
    if (String(got[name].shape) !== String(shape)) return `${name} has the shape [${got[name].shape}], not [${shape}]`;
    const allowed = 1e-4 * data.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 1);
    const at = data.findIndex(
      (x, i) => !Object.is(x, got[name].data[i]) && !(Math.abs(x - got[name].data[i]) <= allowed),
    );
    if (at >= 0) return `${name} has ${got[name].data[at]} at ${at}, not ${data[at]}`;
  }
  return undefined;
}

/** How the compiled model differs from the eager one in any of `calls`, and how many of those gave a result. */
async function check(bytes, calls, asArtefact, prepare) {
  const model = loadOnnx(bytes);
  const run = await outcomeOf(() => prepare(model, asArtefact));
  if (run.error) return { message: `it cannot be compiled: ${run.error.message}` };
  let results = 0;
  for (const sizes of calls) {
    const inputs = inputsAt(model.inputs, sizes);
    const wanted = await outcomeOf(() => plain(model.call(inputs)));
    const got = await outcomeOf(() => run.results(inputs));
    // Where the model is invalid, a compiled one may still run: it never reads what is empty or unused.
    if (wanted.error) continue;
    const fault = got.error ? `it throws ${got.error.message}` : differenceBetween(got.results, wanted.results);
    if (fault) return { message: `at ${JSON.stringify(sizes)} ${fault}` };
    results++;
  }
  return { results };
}

/**
 * Compiles the model of `seed` once, and compares it with the eager result at several sizes. A failure is shrunk to its
 * first step. `prepare` stands in for the compiler.
 */
export async function fuzzModel(seed, prepare = compiled) {
  const dice = new Dice(seed);
  const { draft, steps } = generate(dice);
  const calls = Array.from({ length: CALLS }, (_, i) =>
    Object.fromEntries(NAMES.map((name) => [name, i === 0 || dice.chance(0.4) ? draft.base[name] : anySize(dice)])),
  );
  const asArtefact = dice.chance(0.25);
  const all = draft.nodes;
  const firstSteps = (count) => {
    draft.nodes = all.slice(0, steps[count - 1].end);
    return draft.bytes(draft.tensors.slice(draft.ports.length, draft.ports.length + count).map(({ name }) => name));
  };
  const ordered = dice.shuffled(calls);
  const whole = await check(firstSteps(steps.length), ordered, asArtefact, prepare);
  if (!whole.message) return { calls: whole.results, features: new Set(steps.map(({ name }) => `step ${name}`)) };
  for (let count = 1; ; count++) {
    const bytes = firstSteps(count);
    const { message } = count < steps.length ? await check(bytes, ordered, asArtefact, prepare) : whole;
    if (!message) continue;
    const names = steps.slice(0, count).map(({ name }) => name);
    const how = asArtefact ? "As an artefact" : "Under jit";
    return {
      failure: { message: `${how}, after the steps ${names.join(", ")}: ${message}`, input: { "model.onnx": bytes } },
    };
  }
}
