import { loadOnnx } from "../../dist/formats/onnx.js";
import { loadFiles } from "../../test/support/artefacts.js";
import { compile, jit, spec } from "../programs/tracefuse.js";
import { Rng } from "../random.js";
import { inputsAt, ModelBuilder } from "./builder.js";
import { STEPS } from "./steps.js";

const NAMES = ["n", "m", "k"];
const CALLS = 8;

const anySize = (rng) => rng.pick([0, 1, 1, 1, 2, 2, 3, 4, 5, 6, 10]);

/** A random model with dynamic axes, which runs at the sizes `builder.base`. */
function generate(rng) {
  const ports = Array.from({ length: rng.between(1, 3) }, (_, i) => ({
    name: `x${i}`,
    shape: Array.from({ length: rng.between(1, 3) }, () => (rng.chance(0.7) ? rng.pick(NAMES) : rng.between(1, 3))),
  }));
  // Names that are equal at the base sizes let ops join them, and then differ in other calls.
  const shared = rng.between(2, 4);
  const base = Object.fromEntries(NAMES.map((name) => [name, rng.chance(0.7) ? shared : rng.between(1, 4)]));
  const builder = new ModelBuilder(rng, ports, base);
  const steps = [];
  for (let wanted = rng.between(1, 6), tries = 0; steps.length < wanted && tries < 60; tries++) {
    const name = rng.chance(0.25) ? rng.pick(["binary", "expand", "reshape", "slice"]) : rng.pick(Object.keys(STEPS));
    if (builder.attempt(() => STEPS[name](builder))) steps.push({ name, end: builder.nodes.length });
  }
  return { builder, steps };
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
 * first step. A test can plant a bug by passing its own `prepare`.
 */
export async function fuzzModel(seed, prepare = compiled) {
  const rng = new Rng(seed);
  const { builder, steps } = generate(rng);
  const calls = Array.from({ length: CALLS }, (_, i) =>
    Object.fromEntries(NAMES.map((name) => [name, i === 0 || rng.chance(0.4) ? builder.base[name] : anySize(rng)])),
  );
  const asArtefact = rng.chance(0.25);
  const all = builder.nodes;
  const firstSteps = (count) => {
    builder.nodes = all.slice(0, steps[count - 1].end);
    return builder.bytes(
      builder.tensors.slice(builder.ports.length, builder.ports.length + count).map(({ name }) => name),
    );
  };
  const ordered = rng.shuffled(calls);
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
