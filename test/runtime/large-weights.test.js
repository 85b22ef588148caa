import { closeSync, openSync, truncateSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { execute, spawnCli, useFolders } from "../support/cli.js";
import { graph, modelBytes, node, port } from "../support/onnx-graphs.js";

vi.setConfig({ testTimeout: 600_000 });

const makeFolder = useFolders();
const WIDTH = 8192;
const LAYER_BYTES = 4 * WIDTH * WIDTH;

/** A chain of products whose weights are external. Layer `i` moves element `i` to `i + 1` and doubles it; all else is 0. */
function chainOf(layers) {
  const positions = Array.from({ length: layers }, (_, i) => i);
  const weights = positions.map((i) => ({
    name: `w${i}`,
    dataType: 1,
    dims: [BigInt(WIDTH), BigInt(WIDTH)],
    dataLocation: 1,
    externalData: [
      { key: "location", value: "weights.bin" },
      { key: "offset", value: String(i * LAYER_BYTES) },
    ],
  }));
  const nodes = positions.map((i) => node("MatMul", `x${i},w${i}`, `x${i + 1}`));
  const folder = makeFolder({
    "chain.onnx": modelBytes(graph([port("x0", [1, WIDTH])], nodes, `x${layers}`, weights)),
  });
  const file = join(folder, "weights.bin");
  const descriptor = openSync(file, "w");
  for (const i of positions) writeSync(descriptor, Float32Array.of(2), 0, 4, i * LAYER_BYTES + 4 * (i * WIDTH + i + 1));
  closeSync(descriptor);
  truncateSync(file, layers * LAYER_BYTES);
  return folder;
}

test("2.4 GB of external data compile to an artefact that is right", async () => {
  const folder = chainOf(9);
  expect(await spawnCli(folder, "compile chain.onnx --out dist")).toMatchObject({ status: 0 });
  const script = `import { load } from "./dist/chain.js";
    const { data } = (await load()).run({ x0: new Float32Array(${WIDTH}).fill(1) }).x9;
    console.log(JSON.stringify([...data.entries()].filter(([, value]) => value !== 0)));`;
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  writeFileSync(join(folder, "use.js"), script);
  const { stdout } = await execute(folder, process.execPath, ["use.js"]);
  expect(JSON.parse(stdout)).toEqual([[9, 2 ** 9]]);
});

test("weights that do not fit WebAssembly's memory are refused with both sizes", async () => {
  const { stderr } = await spawnCli(chainOf(17), "compile chain.onnx --out dist");
  expect(stderr).toContain(`The weights take ${17 * LAYER_BYTES} bytes, and WebAssembly has ${2 ** 32}`);
});
