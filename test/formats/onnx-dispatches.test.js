import { spec, trace } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { expect, test } from "vitest";
import { compileForGpu } from "../../compiler/pipeline.ts";
import { hasReference } from "../../conformance/shared.js";
import { KERNEL_MARK } from "../../runtime/gpu/manifest.ts";
import { referenceModel } from "../support/ort.js";

test.skipIf(!hasReference("onnx-models")).each(["llama-gqa", "llama-f32", "llama-q4"])(
  "a token of %s takes at most 7 dispatches a layer on the least device",
  (name) => {
    const model = loadOnnx(referenceModel(name));
    const named = (size) => (typeof size === "string" ? size.replace(/\W+/g, "_") : size);
    const specs = Object.fromEntries(
      model.inputs.map((input) => [input.name, spec(input.dtype, input.shape.map(named))]),
    );
    const { code, functions } = compileForGpu(trace(model.call, [specs]), {});
    const [{ dispatches, choices }] = functions;
    // The first shortlist is for the smallest sizes.
    const ofToken = dispatches.filter(({ when }) => !when || choices[when[0]].shortlists[0][0] === when[1]);
    const sources = code.split(KERNEL_MARK).slice(1);
    const [first, second] = ofToken.flatMap(({ kernel }, i) => (sources[kernel].includes("// attention of") ? i : []));
    expect(second - first).toBeLessThanOrEqual(7);
  },
);
