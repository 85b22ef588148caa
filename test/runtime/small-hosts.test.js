import { fileURLToPath } from "node:url";
import { compile, spec } from "tracefuse";
import { expect, onTestFinished, test, vi } from "vitest";
import { loadFiles } from "../support/artefacts.js";
import { execute } from "../support/cli.js";

// Hosts that give less memory than was asked for, as phones do.

const root = fileURLToPath(new URL("../..", import.meta.url));
const OUT_OF_MEMORY = expect.objectContaining({ code: "out-of-memory" });
const negate = (x) => x.neg();
const vector = spec("float32", ["n"]);

/** Makes the host refuse a shared memory whose limit is above `pages`. Gives a function that undoes that. */
function limitSharedMemory(pages) {
  const { Memory } = WebAssembly;
  WebAssembly.Memory = class extends Memory {
    constructor(descriptor) {
      if (descriptor.shared && descriptor.maximum > pages) throw new RangeError("Out of memory");
      super(descriptor);
    }
  };
  return () => Object.assign(WebAssembly, { Memory });
}

test("a threaded artefact takes the shared memory that it can get, and all of that is of use", async () => {
  const artefact = await compile(negate, [vector], { threads: 2 });
  onTestFinished(limitSharedMemory(600));
  const model = await loadFiles(artefact);
  onTestFinished(model.close);
  // An input and an output of 12 MB each fit 512 pages, which are 32 MiB.
  const { inputs, outputs, run } = model.negate.prepare({ n: 3e6 });
  inputs.x.fill(2);
  run();
  expect(outputs.output.at(-1)).toBe(-2);
  expect(() => model.negate(new Float32Array(5e6))).toThrow(OUT_OF_MEMORY);
  expect([...model.negate(Float32Array.of(1)).data]).toEqual([-1]);
});

test("where it can get none, loading fails with a code", async () => {
  const artefact = await compile(negate, [vector], { threads: 2 });
  onTestFinished(limitSharedMemory(0));
  await expect(loadFiles(artefact)).rejects.toMatchObject({ code: "out-of-memory" });
});

test("jit with threads takes the shared memory that it can get", async () => {
  const script = `import { initThreads, jit, np } from "tracefuse";
    (${limitSharedMemory})(4096);
    const threads = await initThreads(2);
    console.log(threads, jit((x) => x.matmul(x).max(), { threads })(np.ones([300, 300])).item());`;
  const { stdout } = await execute(root, process.execPath, ["--input-type=module", "-e", script]);
  expect(stdout).toBe("2 300\n");
});

test("a result that the host has no room to copy is a coded error", async () => {
  class Scarce extends Float64Array {
    static name = "Float64Array";
    constructor(source, ...window) {
      if (ArrayBuffer.isView(source) && source.length > 1000) throw new RangeError("Array buffer allocation failed");
      super(source, ...window);
    }
  }
  const artefact = await compile(negate, [spec("float64", ["n"])]);
  vi.stubGlobal("Float64Array", Scarce);
  const model = await loadFiles(artefact).finally(vi.unstubAllGlobals);
  expect(() => model.negate(new Scarce(2000))).toThrow(OUT_OF_MEMORY);
});
