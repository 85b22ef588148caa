import { loadOnnxFile } from "../../dist/formats/node.js";
import { initThreads, jit, np } from "../../dist/library/index.js";

export async function open(file, { threads }) {
  if (threads > 1) await initThreads(threads);
  const model = await loadOnnxFile(file);
  const compiled = jit(model.call, { threads, debug: { logCompiles: true } });
  return {
    compilations: 0,
    run(feeds) {
      // `logCompiles` reports through console.warn.
      const { warn } = console;
      console.warn = (message) =>
        String(message).startsWith("tracefuse: compiling") ? this.compilations++ : warn(message);
      try {
        return compiled(feeds);
      } finally {
        console.warn = warn;
      }
    },
  };
}

export const tensor = ({ dtype, shape, data }) => np.array(data, { dtype, shape });
export const read = (tensor) => ({ dtype: tensor.dtype, shape: [...tensor.shape], data: tensor.data() });
export const free = (tensor) => tensor.dispose();
