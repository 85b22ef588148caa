import { readFileSync } from "node:fs";
import { kokoroVoicePath } from "../cache/media.js";
import { argmax, float32, fromOrt, int64 } from "../harness/arrays.js";
import { loadFeatureExtractor, loadSpeech, loadTokenizer, onnxFile, readJson, SAMPLE_RATE } from "./preprocessing.js";

export async function wav2vec2(folder) {
  const file = onnxFile(folder, "model");
  const extract = await loadFeatureExtractor(folder);
  const tokenizer = await loadTokenizer(folder);
  const speech = await loadSpeech();
  async function job(seconds) {
    const { input_values } = await extract(speech.slice(0, seconds * SAMPLE_RATE));
    return { name: `${seconds} s of speech`, file, inputs: { input_values: fromOrt(input_values) } };
  }
  return {
    jobs: [
      { ...(await job(2.5)), answers: true },
      { ...(await job(5)), timed: true },
    ],
    describe({ outputs: { logits } }) {
      const [, frames, letters] = logits.shape;
      const letterOf = (_, frame) => argmax(logits.data.subarray(frame * letters, (frame + 1) * letters));
      return JSON.stringify(tokenizer.decode(Array.from({ length: frames }, letterOf)));
    },
  };
}

/** "Good morning." and "The birch canoe slid on the smooth planks.", in the phonemes that both voices read. */
const GREETING = "ɡˈʊd mˈɔːɹnɪŋ.";
const SENTENCE = "ðə bˈɜːtʃ kənˈuː slˈɪd ɔnðə smˈuːð plˈæŋks.";

const voicePlan = (file, inputsOf, sampleRate) => ({
  jobs: [
    { name: "a greeting", file, inputs: inputsOf(GREETING), answers: true },
    { name: "a sentence", file, inputs: inputsOf(SENTENCE), timed: true },
  ],
  describe: ({ outputs }) => `${(Object.values(outputs)[0].data.length / sampleRate).toFixed(2)} s of sound`,
});

export function piper(folder) {
  const { phoneme_id_map: ids, audio } = readJson(folder, "config");
  function inputsOf(phonemes) {
    const tokens = [...["^", ...phonemes].flatMap((phoneme) => [...ids[phoneme], ...ids._]), ...ids.$];
    // The scales are those of the noise, the length, and the noise of the durations. Engines draw different noise.
    return { input: int64(tokens), input_lengths: int64([tokens.length], [1]), scales: float32([0, 1, 0]) };
  }
  return voicePlan(onnxFile(folder, "model"), inputsOf, audio.sample_rate);
}

const KOKORO = { sampleRate: 24_000, styleSize: 256 };

export async function kokoro(folder) {
  const tokenizer = await loadTokenizer(folder);
  const styles = new Float32Array(new Uint8Array(readFileSync(await kokoroVoicePath())).buffer);
  function inputsOf(phonemes) {
    const tokens = tokenizer.encode(phonemes);
    // A voice has a style for each number of phonemes. The first and last tokens are none.
    const start = (tokens.length - 2) * KOKORO.styleSize;
    const style = float32(styles.subarray(start, start + KOKORO.styleSize), [1, KOKORO.styleSize]);
    return { input_ids: int64(tokens), style, speed: float32([1]) };
  }
  return voicePlan(onnxFile(folder, "model"), inputsOf, KOKORO.sampleRate);
}
