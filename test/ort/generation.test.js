import * as web from "onnxruntime-web";
import * as ort from "tracefuse/ort";
import { describe, expect, test } from "vitest";
import { hasReference } from "../../conformance/shared.js";
import { residentOutputs } from "../../ort/tensors.ts";
import { openSession, referenceModel, watchWasm } from "../support/ort.js";
import { decode, emptyCache } from "../support/ort-decoder.js";

const LONGEST = 30;

function expectClose(ours, theirs, name) {
  expect(ours[name].dims, name).toEqual(theirs[name].dims);
  const wanted = theirs[name].data;
  const error = ours[name].data.reduce((most, x, i) => Math.max(most, Math.abs(x - wanted[i])), 0);
  expect(error, name).toBeLessThan(2e-3);
}

describe.skipIf(!hasReference("onnx-models")).each(["llama-gqa", "llama-f32"])("%s", (name) => {
  test("grows a cache that is fed back unread in place", async () => {
    const wasm = watchWasm();
    const session = await openSession(referenceModel(name));
    let outputs = await decode(ort, session, emptyCache(ort, session), [[1, 2, 3]]);
    const blocks = new Set();
    for (let token = 0; token < 24; token++) {
      outputs = await decode(ort, session, outputs, [[token]]);
      blocks.add(residentOutputs.get(outputs["present.0.key"]).storage.buffer.block);
    }
    // Only a buffer that is full moves, to one of twice the size.
    expect(blocks.size).toBeLessThanOrEqual(3);
    expect(wasm.variants()).toBe(1);
  });

  test.each([1, 2])("agrees with ONNX Runtime on a random tree of continuations, in batches of %i", async (batch) => {
    const ours = await openSession(referenceModel(name));
    const theirs = await web.InferenceSession.create(referenceModel(name));
    let state = batch;
    const pick = (count) => {
      state = (state * 48271) % 2147483647;
      return state % count;
    };
    const root = { length: 0, ours: emptyCache(ort, ours, batch), theirs: emptyCache(web, theirs, batch) };
    const nodes = [root];

    async function extend(parent) {
      // GroupQueryAttention takes several tokens after a past only in a batch of 1.
      const count = batch === 1 || parent === root ? 1 + pick(3) : 1;
      const tokens = Array.from({ length: batch }, () => Array.from({ length: count }, () => pick(50)));
      const node = {
        length: parent.length + count,
        ours: await decode(ort, ours, parent.ours, tokens),
        theirs: await decode(web, theirs, parent.theirs, tokens),
      };
      expectClose(node.ours, node.theirs, "logits");
      return node;
    }

    for (let step = 0; step < 150; step++) {
      const parent = pick(4) > 0 ? nodes.at(-1) : nodes[pick(nodes.length)];
      nodes.push(await extend(parent.length < LONGEST - 3 ? parent : root));
      const other = 1 + pick(nodes.length - 1);
      if (pick(5) === 0) expectClose(nodes[other].ours, nodes[other].theirs, ours.outputNames[1 + pick(2)]);
      if (pick(5) === 0) for (const tensor of Object.values(nodes.splice(other, 1)[0].ours)) tensor.dispose();
    }
    await ours.release();
    await theirs.release();
    for (const node of nodes.slice(1))
      for (const output of ours.outputNames) expectClose(node.ours, node.theirs, output);
  });
});
