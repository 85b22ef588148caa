import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ISOLATED } from "../support/browser.js";
import { chromiumPath, hasGpu } from "../support/gpu.js";
import { floats, graph, modelBytes, node, port } from "../support/onnx-graphs.js";
import { esbuild, viteBuild, viteDev } from "./support/bundlers.js";
import { projectOf } from "./support/model.js";
import { projectWith } from "./support/package.js";
import { pageWith, policy, useChromium } from "./support/pages.js";
import { PROGRAMS, RUNTIMES, runIn } from "./support/runtimes.js";

const layer = [node("MatMul", "x,w", "h"), node("Relu", "h", "y")];
const ONNX = modelBytes(graph([port("x", [1, 2])], layer, "y", [floats("w", [2, 2], [1, -2, 3, -4])]));

const MISTAKE = "np.ones([2, 3]).matmul(np.ones([4, 5]));";

const tour = (gpu) => `import { compile, grad, initThreads, initWebGpu, jit, np, spec, vmap } from "tracefuse";
  import { readNpy, readNpz, readSafetensors, writeNpy, writeNpz, writeSafetensors } from "tracefuse/io";
  import { loadOnnx } from "tracefuse/onnx";
  const x = np.array([1, 2, 3]);
  const cubes = (v) => v.mul(v).mul(v).sum();
  const threads = await initThreads(2);
  const report = {
    eager: x.mul(2).toArray(),
    largeEager: np.ones([200, 200]).matmul(np.ones([200, 200])).sum().item(),
    jit: jit(grad(cubes))(x).toArray(),
    vmap: vmap(grad(cubes))(x).toArray(),
    threads: [threads, jit((a) => a.matmul(a).max(), { threads: 2 })(np.ones([300, 300])).item()],
    io: [readNpy(writeNpy(x)), readNpz(writeNpz({ x })).x, readSafetensors(writeSafetensors({ x })).x].map((v) => v.toArray()),
    onnx: jit(loadOnnx(Uint8Array.of(${ONNX})).call)({ x: np.array([[1, 2]]) }).y.toArray(),
    compiled: Object.keys((await compile(cubes, [spec("float32", [3])])).files).map((name) => name.replace(/^[^.]*/, "")),
  };
  if (${gpu}) {
    await initWebGpu();
    report.gpu = [...(await jit(grad(cubes))(x.to("webgpu")).add(1).read())];
  }
  try {
    ${MISTAKE}
  } catch ({ name, code, reason, position }) {
    report.error = { name, code, reason, at: position && position.file.replace(/.*\\//, "") + ":" + position.line };
  }
  console.log(JSON.stringify(report));`;

const LINE = `main.js:${tour(false).split(MISTAKE)[0].split("\n").length}`;

/** `at` is the line that the error names. In one bundle nothing tells the user's lines from the library's. */
const toured = (gpu, at) => ({
  eager: [2, 4, 6],
  largeEager: 200 ** 3,
  jit: [3, 12, 27],
  vmap: [3, 12, 27],
  threads: [2, 300],
  io: new Array(3).fill([1, 2, 3]),
  onnx: [[7, 0]],
  compiled: [".js", ".d.ts", ".wasm"],
  ...(gpu && { gpu: [4, 13, 28] }),
  error: { name: "TracefuseError", code: "shape-mismatch", reason: expect.stringMatching(/\[2, 3\].*\[4, 5\]/), at },
});

describe.each(RUNTIMES)("in %s", (host) => {
  test.skipIf(!PROGRAMS[host])("the library runs, and an error names the user's line", async () => {
    expect(await runIn(host, projectWith({ "main.js": tour(false) }), "main.js")).toEqual(toured(false, LINE));
  });
});

// Deno's WebGPU is wgpu with the WGSL compiler naga, as Firefox's is. It refuses some shaders that Dawn takes.
describe.skipIf(!PROGRAMS.Deno || !hasGpu)("on Deno's WebGPU", () => {
  const inDeno = (body) => {
    const source = `import { initWebGpu, jit, lax, np } from "tracefuse";
      const device = await initWebGpu();
      const read = (x) => x.read().then((data) => Array.from(data, Number), ({ code }) => code);
      ${body}`;
    return runIn("Deno", projectWith({ "main.js": source }), "main.js");
  };

  test("constants that are negative positions, overflow or divide by zero compile", async () => {
    const report = await inDeno(`const options = { target: "webgpu", debug: { disableConstantFolding: true } };
      const int = (value, dtype = "int32") => np.full([], value, { dtype });
      const run = (f) => read(jit(f, options)(np.array([1, 2, 3, 4])));
      console.log(JSON.stringify({
        padded: await run((x) => np.pad(x, 1).max()),
        joined: await run((x) => np.concatenate([x.get("0:2"), x]).sum()),
        product: await run((x) => x.astype("int32").add(int(65536).mul(int(65537)))),
        difference: await run((x) => x.astype("uint32").add(int(0, "uint32").sub(int(1, "uint32")))),
        shifted: await run((x) => x.astype("int32").add(np.leftShift(int(5), int(30)))),
        infinite: await run((x) => np.isinf(x.mul(np.full([], 1e38).mul(np.full([], 1e38))))),
        quotient: await run((x) => np.isinf(x.add(np.ones([]).div(np.zeros([]))))),
        emptyLoop: await run((x) => np.concatenate([lax.foriLoop(0, 3, (_, c) => c.add(1), x.get("0:0")), x])),
        emptyScan: await run((x) => {
          const [total] = lax.scan((c, row) => [c.add(row), c], np.zeros([0]), x.get("0:0").reshape(3, 0));
          return np.concatenate([total, x.add(1)]);
        }),
      }));`);
    const plus = (offset) => [1, 2, 3, 4].map((x) => x + offset);
    expect(report).toEqual({
      padded: [4],
      joined: [13],
      product: plus(65536),
      difference: plus(-1),
      shifted: plus(2 ** 30),
      infinite: [1, 1, 1, 1],
      quotient: [1, 1, 1, 1],
      emptyLoop: plus(0),
      emptyScan: plus(1),
    });
  });

  test("a refused submit and a lost device are coded errors", async () => {
    const report = await inDeno(`const x = np.array([1, 2]).to("webgpu");
      const create = device.createBindGroup;
      device.createBindGroup = ({ layout }) => create.call(device, { layout, entries: [] });
      const refused = x.add(1);
      device.createBindGroup = create;
      const report = { refused: await read(refused.neg()), next: await read(x.mul(3)) };
      device.destroy();
      console.log(JSON.stringify({ ...report, lost: await read(x) }));`);
    expect(report).toEqual({ refused: "device-failed", next: [3, 6], lost: "device-lost" });
  });
});

describe.skipIf(!chromiumPath)("in Chromium", () => {
  const { open, visit } = useChromium();
  const STRICT = { headers: { ...ISOLATED, ...policy("'wasm-unsafe-eval'; worker-src blob:") } };
  const ESBUILD = "source.js --bundle --format=esm --outfile=main.js";

  /** The report of a page whose first script tells of the failure of its second. */
  async function underPolicyWithoutWasm(folder) {
    const script = /src="(.*?)"/.exec(readFileSync(join(folder, "index.html"), "utf8"))[1];
    const catcher = `import("./${script.replace(/^\.?\//, "")}").catch(({ name, code, message }) => console.log(JSON.stringify({ name, code, message })));`;
    cpSync(projectOf({ "catcher.js": catcher, "index.html": pageWith("catcher.js") }), folder, { recursive: true });
    return (await visit(folder, { headers: policy() })).report;
  }
  const FORBIDDEN = {
    name: "TracefuseError",
    code: "load-failed",
    message: expect.stringMatching(/add 'wasm-unsafe-eval' to script-src/),
  };

  test("the library runs from esbuild's bundle where a policy allows wasm, and says so where it does not", async () => {
    const folder = projectWith({ "source.js": tour(hasGpu) });
    await esbuild(folder, ESBUILD);
    expect(await visit(folder, STRICT)).toEqual({ report: toured(hasGpu), complaints: [] });
    expect(await underPolicyWithoutWasm(folder)).toEqual(FORBIDDEN);
  });

  test("and in a Web Worker", async () => {
    const folder = projectWith({
      "source.js": tour(hasGpu),
      "main.js": 'new Worker("worker.js", { type: "module" });',
    });
    await esbuild(folder, ESBUILD.replace("main.js", "worker.js"));
    expect((await visit(folder, { headers: ISOLATED })).report).toEqual(toured(hasGpu));
  });

  test("and from Vite's build", async () => {
    const folder = projectWith({ "main.js": tour(hasGpu) });
    await viteBuild(folder);
    expect(await visit(join(folder, "dist"), STRICT)).toEqual({ report: toured(hasGpu), complaints: [] });
    expect(await underPolicyWithoutWasm(join(folder, "dist"))).toEqual(FORBIDDEN);
  });

  test("and from Vite's dev server, where an error names the user's line", async () => {
    const { url } = await viteDev(projectWith({ "main.js": tour(hasGpu) }), ISOLATED);
    expect(await open(url)).toEqual({ report: toured(hasGpu, LINE), complaints: [] });
  });

  test("a page keeps 500 distinct jitted functions, and each is right when called again", async () => {
    const source = `import { jit, np } from "tracefuse";
      const x = np.arange(2000).astype("float32");
      const functions = Array.from({ length: 500 }, (_, i) => jit((v) => v.mul(i).add(i % 7)));
      const first = functions.map((f) => f(x));
      const again = functions.map((f) => f(x.add(1)));
      console.log(JSON.stringify([first, again].map((results) => results.map((y) => y.data()[1999]))));`;
    const folder = projectWith({ "source.js": source });
    await esbuild(folder, ESBUILD);
    const lasts = (last) => Array.from({ length: 500 }, (_, i) => last * i + (i % 7));
    expect(await visit(folder)).toEqual({ report: [lasts(1999), lasts(2000)], complaints: [] });
  });
});
