// What is run. `file` and `program` name a function in tasks/, and `needs` fills the zoo's cache for it.

import { photographPath, speechPath } from "../cache/media.js";
import { modelFolder } from "../cache/sources.js";
import { normError, spectralError } from "../harness/check.js";

const photographs = () => photographPath("chelsea.png");

function transformers(name, program, model, { media, tolerance, measureError, ...options } = {}) {
  const needs = [() => modelFolder(model), ...(media ? [media] : [])];
  return { name, file: "transformers", program, options: { model, ...options }, needs, tolerance, measureError };
}

// The activations are rounded to 8 bits, so a difference in the last bit of one can become a whole step.
const INT8 = { dtype: "q8", tolerance: 0.2, measureError: normError };

export const CHECKED = [
  transformers("embeddings-f32", "featureExtraction", "minilm", { dtype: "fp32" }),
  transformers("embeddings-int8", "featureExtraction", "minilm", INT8),
  transformers("text-classification", "textClassification", "distilbert"),
  transformers("generation-gqa", "textGeneration", "smollm2-gqa"),
  transformers("generation-plain", "textGeneration", "smollm2"),
  transformers("translation", "translation", "t5"),
  transformers("whisper", "speechRecognition", "whisper", { media: speechPath }),
  transformers("image-classification", "imageClassification", "resnet50", { media: photographs }),
  transformers("object-detection", "objectDetection", "detr", { media: photographs }),
  { name: "vad", file: "vad", program: "voiceActivity", needs: [speechPath] },
  { name: "ocr", file: "ocr", program: "ocr", needs: [] },
  // The vocoder takes the phases of bins that are almost zero, so it hears the rounding errors of the STFT.
  {
    name: "kokoro",
    file: "kokoro",
    program: "textToSpeech",
    needs: [() => modelFolder("kokoro")],
    tolerance: 0.1,
    measureError: spectralError,
  },
];

export const TIMED = [
  transformers("embeddings-int8", "timedEmbeddings", "minilm", INT8),
  transformers("embeddings-f32", "timedEmbeddings", "minilm", { dtype: "fp32" }),
  transformers("generation-gqa", "timedGeneration", "smollm2-gqa"),
  transformers("whisper", "timedSpeechRecognition", "whisper", { media: speechPath }),
];
