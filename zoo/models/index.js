import { normError, peakError, spectralError } from "../harness/check.js";
import { languageModel, t5, whisper } from "./decoders.js";
import { ocrClassifier, ocrDetector, ocrRecogniser } from "./ocr.js";
import { kokoro, piper, wav2vec2 } from "./speech.js";
import { embedder, textClassifier } from "./text.js";
import { detector, imageClassifier } from "./vision.js";

/**
 * @typedef {object} Model
 * @property {string} name
 * @property {string} folder  Its name in cache/sources.js.
 * @property {(folder: string, reference: Runner) => Plan | Promise<Plan>} plan
 * @property {number} tolerance  The largest error that an output may have.
 * @property {(actual: Float32Array, expected: Float32Array) => number} [measureError]  The default is `elementError`.
 * @property {boolean} [artefact]  Whether its first job also runs as an artefact.
 * @property {boolean} [fourBit]
 * @property {string} [note]  How it differs from what its users run.
 *
 * @typedef {{ jobs: import("../harness/runner.js").Job[], describe: (result: object) => string }} Plan
 * @typedef {import("../harness/runner.js").Runner} Runner
 */

const model = (name, plan, more) => ({ name, folder: name, plan, tolerance: 1e-3, ...more });

const QUESTION = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n";
const llama = languageModel("model_q4", QUESTION, [64, 1024]);
const LLAMA = { measureError: peakError, artefact: true, fourBit: true };

/** @type {Model[]} */
export const models = [
  model("minilm-f32", embedder("model"), { folder: "minilm" }),
  // The activations are rounded to 8 bits, so a difference in the last bit of one can become a whole step.
  model("minilm-int8", embedder("model_quantized"), { folder: "minilm", tolerance: 0.2, measureError: normError }),
  model("distilbert", textClassifier),
  model("gpt2", languageModel("model", "The capital of France is", [64])),
  model("smollm2-plain", llama, { ...LLAMA, folder: "smollm2" }),
  model("smollm2-gqa", llama, LLAMA),
  model("t5", t5),
  model("whisper", whisper),
  model("wav2vec2", wav2vec2),
  model("vit", imageClassifier),
  model("resnet-50", imageClassifier, { folder: "resnet50" }),
  model("detr", detector),
  model("ocr-detector", ocrDetector, { folder: "ocr" }),
  model("ocr-recogniser", ocrRecogniser, { folder: "ocr" }),
  model("ocr-classifier", ocrClassifier, { folder: "ocr" }),
  model("piper", piper, { note: "its noise is turned off, so that engines can be compared." }),
  // The vocoder takes the phases of bins that are almost zero, so it hears the rounding errors of the STFT.
  // ONNX Runtime's own result moves by 0.07 when it is given an exact STFT.
  model("kokoro", kokoro, { tolerance: 0.1, measureError: spectralError }),
];
