import { readdirSync } from "node:fs";
import { readSafetensors } from "tracefuse/io";
import { describe, expect, test } from "vitest";
import { ortElements, ortTensorOf } from "../../conformance/ort.js";
import { hasReference, referencePath } from "../../conformance/shared.js";
import { Tensor } from "../../ort/index.ts";
import { openSession, referenceModel, watchWasm } from "../support/ort.js";
import { expectTensor } from "../support/tensors.js";

// Small models of real architectures, against the results that ONNX Runtime gave for two sets of inputs.

const names = hasReference("onnx-models") ? readdirSync(referencePath("onnx-models")) : [];

/** The error allowed in an output, as a share of its largest value. Rounding to 16 or 8 bits between ops needs more. */
const toleranceOf = (name) => (/fp16|int8|qdq/.test(name) ? 3e-2 : 1e-3);

const under = (prefix, tensors) =>
  Object.entries(tensors).flatMap(([name, x]) => (name.startsWith(prefix) ? [[name.slice(prefix.length), x]] : []));

describe.skipIf(names.length === 0)("tracefuse/ort", () => {
  test.each(names)("gives ONNX Runtime's results for %s, and compiles only in create", async (name) => {
    const wasm = watchWasm();
    const session = await openSession(referenceModel(name));
    const compiled = wasm.variants();
    for (const file of ["data.safetensors", "data-2.safetensors"]) {
      const tensors = readSafetensors(referenceModel(name, file));
      const feeds = under("in/", tensors).map(([input, x]) => [
        input,
        ortTensorOf({ dtype: x.dtype, shape: [...x.shape], data: x.data() }),
      ]);
      const outputs = await session.run(Object.fromEntries(feeds));
      const expected = under("out/", tensors);
      expect(Object.keys(outputs).sort()).toEqual(expected.map(([output]) => output).sort());
      for (const [output, wanted] of expected) {
        const got = outputs[output];
        expect(got).toBeInstanceOf(Tensor);
        expect(got.type).toBe(wanted.dtype);
        const data = Array.from(wanted.data());
        const largest = wanted.dtype.startsWith("float") ? data.reduce((most, x) => Math.max(most, Math.abs(x)), 0) : 0;
        const tolerance = { rtol: 0, atol: toleranceOf(name) * largest };
        const actual = { shape: got.dims, read: () => ortElements(got) };
        await expectTensor(actual, { data, shape: wanted.shape }, tolerance, `${output} of ${file}`);
      }
    }
    expect(wasm.variants()).toBe(compiled);
  });
});
