// The process that checks programs or models. It gets one seed at a time, so a crash or a hang can be blamed on a seed.
import { writeNpz, writeSafetensors } from "../../dist/formats/io.js";
import { defaultDevice } from "../../test/support/gpu.js";
import { fuzzModel } from "../models/index.js";
import { fuzzProgram } from "./index.js";
import { initThreads, initWebGpu, tensorOf } from "./tracefuse.js";

const [target] = process.argv.slice(2);

/** A case as the files that `tracefuse run NAME.ir --input NAME.npz` takes. */
function filesOf(name, { graph, inputs }) {
  const tensors = (entries) => Object.fromEntries(entries.map(([key, data]) => [key, tensorOf(data)]));
  const weights = Object.entries(graph.weights);
  // An .npy file has no bfloat16.
  const stored = inputs.map((x, i) => [
    graph.parameters[i].name,
    x.dtype === "bfloat16" ? { ...x, dtype: "float32" } : x,
  ]);
  return {
    [`${name}.ir`]: String(graph).replace(/ loc\(.*?\)/g, ""),
    [`${name}.npz`]: writeNpz(tensors(stored)),
    ...(weights.length > 0 && { [`${name}.safetensors`]: writeSafetensors(tensors(weights)) }),
  };
}

async function check(seed) {
  if (target === "models") return fuzzModel(seed);
  const { failure, exact, features } = await fuzzProgram(seed, target);
  if (!failure) return { exact, features };
  const files = Object.entries(failure.cases).map(([name, each]) => filesOf(name, each));
  return { failure: { message: failure.message, input: Object.assign({}, ...files) } };
}

// Random programs leave bools unused, which the library warns of.
console.warn = () => {};
if (target === "webgpu") globalThis.testDevice = await initWebGpu(await defaultDevice());
else if (target === "wasm") await initThreads(2);

process.on("message", async (seed) => {
  process.send(await check(seed).catch((error) => ({ failure: { message: error.stack ?? String(error), input: {} } })));
});
process.on("disconnect", () => process.exit());
process.send("ready");
