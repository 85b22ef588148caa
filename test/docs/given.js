// The files that a page takes its reader to have already, by page.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { np } from "tracefuse";
import { writeNpy, writeNpz, writeSafetensors } from "tracefuse/io";
import { ROOT } from "./pages.js";

/** The files under a folder of the project, as if it were at `place`. */
const copyOf = (folder, place) =>
  Object.fromEntries(
    readdirSync(join(ROOT, folder), { recursive: true })
      .filter((file) => statSync(join(ROOT, folder, file)).isFile())
      .map((file) => [join(place, file), readFileSync(join(ROOT, folder, file))]),
  );

const DIGITS = `import { nn, np, type Tensor } from "tracefuse";

const w = np.arange(7840).astype("float32").sin().reshape(784, 10);

export function predict(pixels: Tensor<"float32", ["batch", 784]>) {
  const scores = nn.softmax(pixels.matmul(w));
  return { scores };
}
`;

const PLAIN_DIGITS = DIGITS.replace("{ scores }", "scores");

const layer = () => ({ w: np.ones([784, 10]), b: np.zeros([10]) });
const pixels = () => writeNpy(np.zeros([1, 784]));

/** Lines of the command line that make more of them. */
export const PREPARED = {
  "README.md": ["export digits.ts --to onnx --out model.onnx"],
  "docs/reference/artefact.md": ["compile digits.ts --out dist"],
  "docs/reference/onnx.md": ["export digits.ts --to onnx --out model.onnx"],
  "docs/guides/threads.md": ["export digits.ts --to onnx --out model.onnx"],
};

export const GIVEN = {
  "README.md": () => ({ "digits.ts": DIGITS }),
  "docs/reference/artefact.md": () => ({ "digits.ts": PLAIN_DIGITS }),
  "docs/reference/cli.md": () => ({
    "model.js": "export const predict = (params, x) => x.matmul(params.layers[0].w);",
    "trained.safetensors": writeSafetensors(layer()),
    "training.npz": writeNpz({ model: { dense: layer() } }),
    "layer.npz": writeNpz(layer()),
    "w.npy": writeNpy(layer().w),
    "b.npy": writeNpy(layer().b),
    "x.npy": pixels(),
  }),
  "docs/guides/export.md": () => ({ "digits.ts": PLAIN_DIGITS }),
  "docs/reference/files.md": () => ({
    "w.npy": writeNpy(layer().w),
    "layer.npz": writeNpz(layer()),
    ...copyOf("examples/checkpoint/saved", "saved"),
  }),
  "docs/reference/onnx.md": () => ({ "digits.ts": DIGITS, "digits.npy": pixels() }),
  "docs/reference/tensorflow.md": () => ({
    "points.npy": writeNpy(np.ones([2, 3])),
    ...copyOf("test/fixtures/tf-models/session", "saved_model"),
  }),
  "docs/guides/threads.md": () => ({ "digits.ts": DIGITS }),
  "docs/guides/webgpu.md": () => ({ "digits.ts": DIGITS }),
};
