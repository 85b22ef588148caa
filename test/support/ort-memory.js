// Run with --expose-gc, the name of a scenario and its arguments. It prints what the scenario measured, in megabytes.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as ort from "tracefuse/ort";
import { referencePath } from "../../conformance/shared.js";
import { FLOAT, graph, INT64, modelBytes, node, port } from "./onnx-graphs.js";
import { decode, emptyCache } from "./ort-decoder.js";

ort.env.tracefuse.cache = false;

/** The resident memory, once all garbage is gone, and the compiler's worker has ended. */
async function settled() {
  await new Promise((resolve) => setTimeout(resolve, 2000));
  for (let i = 0; i < 4; i++) {
    globalThis.gc();
    await new Promise((resolve) => setTimeout(resolve, 30));
  }
  return process.memoryUsage().rss / 1e6;
}

/** A model that looks up rows of a table of `megabytes`. */
function lookUp(megabytes) {
  const rows = Math.round((megabytes * 1e6) / 4096);
  const rawData = new Uint8Array(new Float32Array(rows * 1024).fill(2).buffer);
  const table = { name: "table", dims: [BigInt(rows), 1024n], dataType: FLOAT, rawData };
  return modelBytes(
    graph([port("ids", ["n"], INT64)], [node("Gather", "table,ids", "y")], [port("y", ["n", 1024])], [table]),
  );
}

const ids = new ort.Tensor("int64", [1, 2, 3]);

const SCENARIOS = {
  /** A session that is made from bytes, which the program then drops. An unread output outlives it. */
  async weights(megabytes, threads) {
    const options = { intraOpNumThreads: threads };
    // In a function of its own, since one that waits would keep the bytes alive.
    const create = (size) => ort.InferenceSession.create(lookUp(size), options);
    await (await create(1)).release();
    const start = await settled();
    const session = await create(megabytes);
    const { y } = await session.run({ ids });
    const created = (await settled()) - start;
    await session.release();
    const released = (await settled()) - start;
    return { created, released, value: y.data[0], names: session.inputNames };
  },

  /**
   * Keeps every released session and its unread output. The cache is on, as by default, so only the first round compiles.
   * With a compilation in each round, resident memory wanders by some 20 MB either way, which would hide a small leak.
   */
  async rounds(count, threads) {
    const folder = mkdtempSync(join(tmpdir(), "tracefuse-ort-"));
    process.on("exit", () => rmSync(folder, { recursive: true }));
    ort.env.tracefuse.cache = folder;
    const model = lookUp(4);
    const kept = [];
    let start;
    for (let round = 0; round < count; round++) {
      if (round === count / 4) start = await settled();
      const session = await ort.InferenceSession.create(model, { intraOpNumThreads: threads });
      kept.push(session, await session.run({ ids }));
      await session.release();
    }
    return { added: (await settled()) - start, value: kept[1].y.data[0] };
  },

  /** Conversations of 25 tokens, and then one of `count`. */
  async tokens(count) {
    const session = await ort.InferenceSession.create(readFileSync(referencePath("onnx-models/llama-f32/model.onnx")));
    const converse = async (length) => {
      let outputs = emptyCache(ort, session);
      for (let token = 0; token < length; token++) outputs = await decode(ort, session, outputs, [[token % 50]]);
      return outputs["present.0.key"].dims[2];
    };
    for (let i = 0; i < 40; i++) await converse(25);
    const start = await settled();
    for (let i = 0; i < count / 25; i++) await converse(25);
    const short = (await settled()) - start;
    const length = await converse(count);
    return { short, long: (await settled()) - start, length };
  },
};

const [name, ...args] = process.argv.slice(2);
console.log(JSON.stringify(await SCENARIOS[name](...args.map(Number))));
