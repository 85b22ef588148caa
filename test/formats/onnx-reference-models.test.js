import { readdirSync, readFileSync } from "node:fs";
import { compile, jit, spec } from "tracefuse";
import { readSafetensors } from "tracefuse/io";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { hasReference, referencePath } from "../../conformance/shared.js";
import { loadFiles } from "../support/artefacts.js";
import { expectTensor } from "../support/tensors.js";

// Small models of real architectures. Each comes with two sets of inputs, and what ONNX Runtime gives for them.

const FOLDER = "onnx-models";
const DATA_FILES = ["data.safetensors", "data-2.safetensors"];

/** The error allowed in an output, as a share of its largest value. Rounding to 16 or 8 bits between ops needs more. */
const toleranceOf = (name) => (/fp16|int8|qdq/.test(name) ? 3e-2 : 1e-3);

const mapValues = (record, f) => Object.fromEntries(Object.entries(record).map(([name, x]) => [name, f(x)]));
const specsOf = ({ inputs }) => [
  Object.fromEntries(inputs.map(({ name, dtype, shape }) => [name, spec(dtype, shape)])),
];
const read = (name, file) => readFileSync(referencePath(`${FOLDER}/${name}/${file}`));

/** The tensors whose names start with `prefix`, under the rest of their names. */
const under = (prefix, tensors) =>
  Object.fromEntries(
    Object.entries(tensors)
      .filter(([name]) => name.startsWith(prefix))
      .map(([name, x]) => [name.slice(prefix.length), x]),
  );

/** Each takes a model, and gives a function of its inputs. An artefact is compiled once, for any sizes. */
const WAYS = {
  eagerly: (model) => model.call,
  "under jit": (model) => jit(model.call),
  async "as an artefact"(model) {
    const artefact = await loadFiles(await compile(model.call, specsOf(model)));
    return (inputs) => {
      const outputs = artefact.call(mapValues(inputs, (x) => ({ shape: x.shape, data: x.data() })));
      return mapValues(outputs, ({ shape, data }) => ({ shape, read: () => data }));
    };
  },
};

async function expectStoredOutputs(name, prepare) {
  const run = await prepare(loadOnnx(read(name, "model.onnx")));
  for (const file of DATA_FILES) {
    const tensors = readSafetensors(read(name, file));
    const expected = under("out/", tensors);
    const outputs = run(under("in/", tensors));
    expect(Object.keys(outputs).sort()).toEqual(Object.keys(expected).sort());
    for (const [output, wanted] of Object.entries(expected)) {
      const data = Array.from(wanted.data());
      const isFloat = wanted.dtype.startsWith("float");
      const atol = isFloat ? toleranceOf(name) * data.reduce((most, x) => Math.max(most, Math.abs(x)), 0) : 0;
      await expectTensor(outputs[output], { data, shape: wanted.shape }, { rtol: 0, atol }, `${output} of ${file}`);
    }
  }
}

const names = hasReference(FOLDER) ? readdirSync(referencePath(FOLDER)) : [];

describe.skipIf(names.length === 0)("the reference models", () => {
  test.each(["llama-gqa", "llama-gqa-rotary-packed"])(
    "%s generates its stored tokens from a cache that grows",
    async (name) => {
      const { prompt, tokens } = JSON.parse(read(name, "gen.json"));
      const model = loadOnnx(read(name, "model.onnx"));
      const caches = model.inputs.filter((input) => input.name.startsWith("past_key_values"));
      const carry = Object.fromEntries(
        caches.map((input) => [input.name.replace("past_key_values", "present"), `feeds.${input.name}`]),
      );
      const grow = ["past_sequence_length", "total_sequence_length"];
      const call = (feeds) => model.call(feeds);
      const artefact = await loadFiles(await compile(call, specsOf(model), { carry, grow }));
      const step = artefact.call.prepare({ capacity: 32, batch_size: 1, sequence_length: 1, total_sequence_length: 1 });
      const text = [...prompt];
      for (let position = 0; text.length < prompt.length + tokens.length; position++) {
        step.inputs["feeds.input_ids"][0] = BigInt(text[position]);
        step.inputs["feeds.attention_mask"].fill(1n);
        step.inputs["feeds.position_ids"]?.fill(BigInt(position));
        step.run();
        const { logits } = step.outputs;
        if (position === text.length - 1) text.push(logits.indexOf(Math.max(...logits)));
      }
      expect(text.slice(prompt.length)).toEqual(tokens);
    },
  );

  describe.each(names)("%s", (name) => {
    for (const [way, prepare] of Object.entries(WAYS)) {
      test(`gives ONNX Runtime's results ${way}`, () => expectStoredOutputs(name, prepare));
    }
  });
});
