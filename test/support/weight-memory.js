// Run with --expose-gc, the name of a scenario and its arguments. It prints what the scenario measured, in megabytes.
// It is a process of its own, since a wasm memory never shrinks.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const resident = () => process.memoryUsage().rss / 1e6;
// `resourceUsage().maxRSS` would include the peak of the parent process.
const peak = () => /VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1] * 1024e-6;

async function collect() {
  for (let i = 0; i < 4; i++) {
    globalThis.gc();
    await new Promise((resolve) => setTimeout(resolve, 30));
  }
}

const SCENARIOS = {
  /** Loads the artefact at `path`, whose function `lookUp` takes row numbers, and uses it in every way. */
  async artefact(path) {
    const { load } = await import(pathToFileURL(path));
    const start = resident();
    const model = await load();
    const small = model.lookUp.prepare({ n: 1 });
    const large = model.lookUp.prepare({ n: 20_000 });
    small.run();
    const [value] = model.lookUp(Int32Array.of(3)).data;
    const loaded = peak() - start;
    model.close();
    await collect();
    return { value, loaded, closed: resident() - start, kept: [small, large].length };
  },

  /** How much each further shape adds, where a constant is folded once for each. */
  async shapes(rows) {
    const { jit, np } = await import("tracefuse");
    const table = np.array(new Float32Array(rows * 1024).fill(2), { shape: [Number(rows), 1024] });
    const f = jit((ids) => np.take(table.mul(3), ids, { axis: 0 }));
    const call = (length) => f(np.zeros([length], { dtype: "int32" })).data()[0];
    call(1);
    await collect();
    const start = resident();
    const values = [2, 3, 4, 5, 6].map(call);
    await collect();
    return { values, added: resident() - start };
  },
};

const [name, ...args] = process.argv.slice(2);
console.log(JSON.stringify(await SCENARIOS[name](...args)));
