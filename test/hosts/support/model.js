import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { nn, np, spec, trace } from "tracefuse";
import { buildArtefact } from "../../../compiler/artefact/index.ts";
import { temporaryFolder } from "../../support/folders.js";

// A dense layer of small whole numbers, which float32 holds exactly.

const INPUTS = 32;
const weightAt = (i, j) => ((7 * i + 3 * j) % 11) - 5;

/** Its artefact's files. `shift` gives a build with other weights, and `activation` one with other code. */
export function denseFiles({ name = "dense", columns = 48, shift = 0, activation = nn.relu, ...options } = {}) {
  const at = (_, k) => weightAt(Math.floor(k / columns), k % columns) + shift;
  const w = np.array(Float32Array.from({ length: INPUTS * columns }, at), { shape: [INPUTS, columns] });
  const dense = (x) => activation(x.matmul(w));
  return buildArtefact(name, [{ graph: trace(dense, [spec("float32", ["batch", INPUTS])]) }], options);
}

/** For scripts: `answer` gives the last 48 results of a model that is being loaded, or its failure. */
export const ANSWER = `
  const rows = (count) => Float32Array.from({ length: ${INPUTS} * count }, (_, k) => (k % ${INPUTS}) % 5);
  const failure = ({ name, code, message }) => ({ name, code, message });
  const answer = (loading, count = 3000) => Promise.resolve().then(loading)
    .then(async (model) => [...(await model.dense(rows(count))).data.slice(-48)]).catch(failure);`;

/** What `answer` should give, by plain sums. */
export const wanted = (columns = 48) =>
  Array.from({ length: 48 }, (_, j) => {
    const terms = Array.from({ length: INPUTS }, (_, i) => (i % 5) * weightAt(i, columns - 48 + j));
    return Math.max(
      terms.reduce((a, b) => a + b),
      0,
    );
  });

/** A temporary package of ES modules. A value of `tree` is a file's content, or a folder's tree. */
export function projectOf(tree) {
  const write = (path, content) => {
    if (content.constructor === Object) {
      for (const [name, inner] of Object.entries(content)) if (inner) write(join(path, name), inner);
    } else {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content);
    }
  };
  const folder = temporaryFolder({ "package.json": '{"type":"module"}' });
  write(folder, tree);
  return folder;
}
