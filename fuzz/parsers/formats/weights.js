import { compile, np, spec } from "tracefuse";
import { mutateBytes } from "../mutate/bytes.js";
import { checkLength } from "../oracle.js";

// The weights file of an artefact, plain and quantized. The name of the file says which.

const ENCODINGS = ["plain", "int8", "float16"];
const builds = new Map();

async function build(encoding) {
  if (!builds.has(encoding)) {
    const w = np.sin(np.arange(64 * 128).astype("float32")).reshape([64, 128]);
    const dense = (x) => x.matmul(w);
    const { files } = await compile(
      dense,
      [spec("float32", [1, 64])],
      encoding === "plain" ? {} : { quantize: encoding },
    );
    builds.set(encoding, {
      files,
      loadSync: (await import(`data:text/javascript,${encodeURIComponent(files["dense.js"])}`)).loadSync,
    });
  }
  return builds.get(encoding);
}

export const weights = {
  count: 300,
  seeds: () =>
    Promise.all(ENCODINGS.map(async (encoding) => [encoding, (await build(encoding)).files["dense.weights.bin"]])),
  mutate: ([encoding, bytes], choices) => ({
    [`${encoding}.weights.bin`]: choices.chance(0.1) ? bytes : mutateBytes(bytes, choices),
  }),
  async read(input) {
    const [[file, bytes]] = Object.entries(input);
    const { files, loadSync } = await build(file.split(".")[0]);
    checkLength(loadSync({ wasm: files["dense.wasm"], weights: bytes }).dense(new Float32Array(64).fill(1)));
  },
};
