// The ways from a function to a result. Each does the work that is timed, and returns what reads the leaves of the result.

import { compile, jit, parseIR, trace, tree } from "../../dist/library/index.js";

const dataOf = (result) => () => tree.leaves(result).map((leaf) => leaf.data());
const described = ({ args, specs }) => args.map((argument, i) => specs?.[i] ?? argument);

/** The one method of what `compile` gave. */
export async function loadArtefact({ files }) {
  const file = (ending) => Object.entries(files).find(([name]) => name.endsWith(ending))?.[1];
  const { loadSync } = await import(`data:text/javascript,${encodeURIComponent(file(".js"))}`);
  return Object.values(loadSync({ wasm: file(".wasm"), weights: file(".bin") }))[0];
}

const runner = (artefact, args) => async () => {
  const method = await loadArtefact(artefact);
  const result = method(...tree.map((leaf) => ({ data: leaf.data(), shape: leaf.shape }), args));
  return tree.leaves(result).filter(ArrayBuffer.isView);
};

export const PATHS = {
  jit: ({ f, args, specs }) => dataOf(jit(f, { specs })(...args)),
  eager: ({ f, args }) => dataOf(f(...args)),
  artefact: async (program) => runner(await compile(program.f, described(program)), program.args),
  async text(program) {
    const graph = trace(program.f, described(program));
    const parsed = parseIR(String(graph), { weights: graph.weights });
    return async () => runner(await compile(parsed), program.args)();
  },
  // A software adapter would take minutes over this many kernels, so nothing is run.
  wgsl: async (program) => void (await compile(program.f, described(program), { target: "webgpu" })),
};
