// Tokenisers and the processors of images and sound, from transformers.js.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { AutoFeatureExtractor, AutoImageProcessor, AutoTokenizer, RawImage } from "@huggingface/transformers";
import wavefile from "wavefile";
import { photographPath, speechPath } from "../cache/media.js";

const LOCAL = { local_files_only: true };

export const SAMPLE_RATE = 16_000;

export const readJson = (folder, name) => JSON.parse(readFileSync(join(folder, `${name}.json`), "utf8"));
export const onnxFile = (folder, name) => join(folder, "onnx", `${name}.onnx`);
export const loadTokenizer = (folder) => AutoTokenizer.from_pretrained(folder, LOCAL);
export const loadImageProcessor = (folder) => AutoImageProcessor.from_pretrained(folder, LOCAL);
export const loadFeatureExtractor = (folder) => AutoFeatureExtractor.from_pretrained(folder, LOCAL);
export const loadPhotograph = async (name) => RawImage.read(await photographPath(name));

export async function loadSpeech() {
  const wave = new wavefile.WaveFile(readFileSync(await speechPath()));
  wave.toBitDepth("32f");
  return wave.getSamples(false, Float32Array);
}
