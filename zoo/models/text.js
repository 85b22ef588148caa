import { mapValues } from "../../bench/workloads/arrays.js";
import { argmax, fromOrt } from "../harness/arrays.js";
import { loadTokenizer, onnxFile, readJson } from "./preprocessing.js";

/** The opening of Lincoln's Gettysburg Address, 1863. */
export const SPEECH = `Four score and seven years ago our fathers brought forth on this continent, a new nation, \
conceived in Liberty, and dedicated to the proposition that all men are created equal. Now we are engaged in a great \
civil war, testing whether that nation, or any nation so conceived and so dedicated, can long endure. We are met on a \
great battle-field of that war. We have come to dedicate a portion of that field, as a final resting place for those \
who here gave their lives that that nation might live. It is altogether fitting and proper that we should do this. \
But, in a larger sense, we can not dedicate, we can not consecrate, we can not hallow this ground. The brave men, \
living and dead, who struggled here, have consecrated it, far above our poor power to add or detract.`;

const TIMED_TOKENS = 128;

/** A padded batch of two sentences, and then one passage. The change of sizes makes `jit` compile for all sizes. */
const textEncoder = (name, describeWith) => async (folder, reference) => {
  const file = onnxFile(folder, name);
  const { inputNames } = await reference.session(file);
  const tokenizer = await loadTokenizer(folder);
  function encode(texts) {
    const encoded = tokenizer(texts, { padding: true, truncation: true, max_length: TIMED_TOKENS });
    return mapValues(Object.fromEntries(inputNames.map((input) => [input, encoded[input]])), fromOrt);
  }
  const sentences = ["A warm, funny and thoroughly engaging film.", "The film is a bore."];
  return {
    jobs: [
      { name: "two sentences", file, inputs: encode(sentences), answers: true },
      { name: `${TIMED_TOKENS} tokens`, file, inputs: encode([SPEECH]), timed: true },
    ],
    describe: describeWith(folder),
  };
};

export const embedder = (name) =>
  textEncoder(
    name,
    () =>
      ({ outputs }) =>
        `embeddings of shape [${outputs.last_hidden_state.shape.join(", ")}]`,
  );

export const textClassifier = textEncoder("model", (folder) => ({ outputs: { logits } }) => {
  const { id2label } = readJson(folder, "config");
  const [rows, classes] = logits.shape;
  const labelOf = (row) => id2label[argmax(logits.data.subarray(row * classes, (row + 1) * classes))];
  return Array.from({ length: rows }, (_, row) => labelOf(row)).join(", ");
});
