import { argmax, fromOrt } from "../harness/arrays.js";
import { loadImageProcessor, loadPhotograph, onnxFile, readJson } from "./preprocessing.js";

/** Every image is resized to one size, so `jit` compiles for exact sizes. */
export async function imageClassifier(folder) {
  const process = await loadImageProcessor(folder);
  const { pixel_values } = await process(await loadPhotograph("chelsea.png"));
  const inputs = { pixel_values: fromOrt(pixel_values) };
  const { id2label } = readJson(folder, "config");
  return {
    jobs: [{ name: "one image", file: onnxFile(folder, "model"), inputs, answers: true, timed: true }],
    describe: ({ outputs }) => id2label[argmax(outputs.logits.data)],
  };
}

/** The photographs keep their own sizes. At DETR's usual 800 pixels a side, the peer would take many seconds a call. */
export async function detector(folder, reference) {
  const file = onnxFile(folder, "model");
  const { inputNames } = await reference.session(file);
  const process = await loadImageProcessor(folder);
  process.do_resize = false;
  async function inputsOf(photograph) {
    const processed = await process(await loadPhotograph(photograph));
    return Object.fromEntries(inputNames.map((name) => [name, fromOrt(processed[name])]));
  }
  const { id2label } = readJson(folder, "config");
  return {
    jobs: [
      { name: "451 × 300 pixels", file, inputs: await inputsOf("chelsea.png"), answers: true },
      { name: "600 × 400 pixels", file, inputs: await inputsOf("coffee.png"), timed: true },
    ],
    describe({ outputs: { logits } }) {
      const [, queries, classes] = logits.shape;
      const classOf = (_, query) => argmax(logits.data.subarray(query * classes, (query + 1) * classes));
      // The last class is "no object".
      const found = Array.from({ length: queries }, classOf).filter((id) => id < classes - 1);
      return found.map((id) => id2label[id]).join(", ");
    },
  };
}
