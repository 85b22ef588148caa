import { readdirSync } from "node:fs";
import { compile, spec } from "tracefuse";
import { readSafetensors } from "tracefuse/io";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { ortElements, ortTensorOf } from "../../conformance/ort.js";
import { hasReference, referencePath } from "../../conformance/shared.js";
import { loadFiles } from "../support/artefacts.js";
import { hasGpu } from "../support/gpu.js";
import { openSession, referenceModel } from "../support/ort.js";
import { expectTensor } from "../support/tensors.js";

// Small models of real architectures on WebGPU, against the results that ONNX Runtime gave for two sets of inputs.

const names = hasReference("onnx-models") ? readdirSync(referencePath("onnx-models")) : [];

/** The error allowed in an output, as a share of its largest value. Rounding to 16 or 8 bits between ops needs more. */
const toleranceOf = (name) => (/fp16|int8|qdq/.test(name) ? 3e-2 : 1e-3);

const mapValues = (record, f) => Object.fromEntries(Object.entries(record).map(([name, x]) => [name, f(x)]));

/** The tensors whose names start with `prefix`, as plain data, under the rest of their names. */
const under = (prefix, tensors) =>
  Object.fromEntries(
    Object.entries(tensors)
      .filter(([name]) => name.startsWith(prefix))
      .map(([name, x]) => [name.slice(prefix.length), { dtype: x.dtype, shape: [...x.shape], data: x.data() }]),
  );

/** Each takes a model's bytes, and gives a function of its inputs. */
const WAYS = {
  async "as an artefact"(bytes) {
    const model = loadOnnx(bytes);
    const specs = Object.fromEntries(model.inputs.map(({ name, dtype, shape }) => [name, spec(dtype, shape)]));
    const artefact = await loadFiles(await compile(model.call, [specs], { target: "webgpu" }));
    return async (inputs) => {
      const outputs = await artefact.call(mapValues(inputs, ({ shape, data }) => ({ shape, data })));
      return mapValues(outputs, ({ shape, data }) => ({ shape, read: () => data }));
    };
  },
  async "through tracefuse/ort"(bytes) {
    const session = await openSession(bytes, {
      executionProviders: [{ name: "webgpu", device: globalThis.testDevice }],
    });
    return async (inputs) => {
      const outputs = await session.run(mapValues(inputs, ortTensorOf));
      return mapValues(outputs, (tensor) => ({ shape: tensor.dims, read: () => ortElements(tensor) }));
    };
  },
};

/** A software adapter takes seven minutes for every model in both ways, so the models take turns unless both are asked for. */
const waysOf = (name) =>
  Object.keys(WAYS).filter((_, i) => process.env.TRACEFUSE_WEBGPU_WAYS === "both" || i === names.indexOf(name) % 2);

describe.skipIf(!hasGpu || names.length === 0)("on WebGPU", () => {
  describe.each(names)("%s", (name) => {
    test.each(waysOf(name))("gives ONNX Runtime's results %s", { timeout: 180_000 }, async (way) => {
      const run = await WAYS[way](referenceModel(name));
      for (const file of ["data.safetensors", "data-2.safetensors"]) {
        const tensors = readSafetensors(referenceModel(name, file));
        const expected = under("out/", tensors);
        const outputs = await run(under("in/", tensors));
        expect(Object.keys(outputs).sort()).toEqual(Object.keys(expected).sort());
        for (const [output, { dtype, shape, data }] of Object.entries(expected)) {
          const largest = dtype.startsWith("float") ? data.reduce((most, x) => Math.max(most, Math.abs(x)), 0) : 0;
          const tolerance = { rtol: 0, atol: toleranceOf(name) * largest };
          await expectTensor(outputs[output], { data: Array.from(data), shape }, tolerance, `${output} of ${file}`);
        }
      }
    });
  });
});
