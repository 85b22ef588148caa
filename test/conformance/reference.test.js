import { readdirSync, readFileSync } from "node:fs";
import { optim } from "tracefuse";
import { describe, expect, test } from "vitest";
import { lookUp, readCases } from "../../conformance/recorded-calls.js";
import { hasReference, referencePath } from "../../conformance/shared.js";
import { recordedSuites } from "../../conformance/suites/recorded.js";
import { compare, tensorOf } from "../../conformance/tensors.js";
import { toleranceOfDtype } from "../../conformance/tolerances.js";
import { modes } from "../support/targets.js";

// Values, gradients and errors recorded from JAX, optax and TensorFlow.

const COUNTS = { "jax-cases.json": 654, "edge-cases.json": 17, "tf-ops.json": 153 };
const only = (...names) => modes.filter(([name]) => names.includes(name));

function runCases(cases, chosenModes) {
  describe.each(chosenModes)("%s", (mode, prepare) => {
    for (const { name, check, beyondWebGpu } of cases) {
      const mayRefuse = mode === "webgpu" && beyondWebGpu === "float64";
      const refusal = (error) => expect(error.cause ?? error).toMatchObject({ code: "unsupported-dtype" });
      test(name, () => (mayRefuse ? check(prepare).catch(refusal) : check(prepare)));
    }
  });
}

function describeFile(name, body) {
  if (hasReference(name)) return describe(name, body);
  test.skip(`${name} is not there`, () => {});
}

for (const { name, load } of recordedSuites) {
  describeFile(name, () => {
    const cases = load();
    test(`has ${COUNTS[name]} cases`, () => expect(cases).toHaveLength(COUNTS[name]));
    runCases(cases, only("eager", "wasm", "webgpu"));
  });
}

const fixtures = new URL("../fixtures/", import.meta.url);
for (const name of readdirSync(fixtures, { recursive: true }).filter((file) => file.endsWith(".cases.json")))
  describe(name, () => runCases(readCases(new URL(name, fixtures)), only("eager", "wasm")));

const construct = (call) => (call?.fn ? lookUp(call.fn)(...call.args.map(construct), ...optionsOf(call)) : call);
const optionsOf = ({ options }) => (Object.keys(options).length > 0 ? [options] : []);
const decodeTree = ({ w, b }) => ({ w: tensorOf(w), b: tensorOf(b) });

async function checkRun(run, prepare) {
  const optimizer = construct(run.optimizer);
  const step = prepare((params, state, grads) => {
    const [updates, next] = optimizer.update(grads, state, params);
    return [optim.applyUpdates(params, updates), next];
  });
  let params = decodeTree(run.params);
  let state = optimizer.init(params);
  for (const [i, grads] of run.grads.entries()) {
    [params, state] = step(params, state, decodeTree(grads));
    for (const name of ["w", "b"])
      await compare(params[name], run.steps[i][name], toleranceOfDtype("float32"), `${name} of step ${i}`);
  }
}

const runs = referencePath("optax-cases.json");
describeFile("optax-cases.json", () => {
  describe.each(modes)("%s", (_, prepare) => {
    for (const run of JSON.parse(readFileSync(runs, "utf8"))) test(run.name, () => checkRun(run, prepare));
  });
});
