import { float32, fromOrt, int64 } from "../harness/arrays.js";
import { isCache, tokenInputs } from "../harness/generation.js";
import { loadFeatureExtractor, loadSpeech, loadTokenizer, onnxFile, readJson } from "./preprocessing.js";
import { SPEECH } from "./text.js";

const CHECKED_TOKENS = 12;
const PROMPT_TOKENS = 64;

/** The inputs of a decoder's first step, with an empty cache. */
export async function firstInputs(folder, reference, file, tokens) {
  const { inputNames, inputMetadata } = await reference.session(file);
  const inputs = tokenInputs(inputNames, tokens, 0);
  for (const { name, shape } of inputMetadata.filter(({ name }) => isCache(name))) {
    // onnxruntime-genai leaves the size of a head open.
    const { hidden_size: width, num_attention_heads: heads } = readJson(folder, "config");
    inputs[name] = float32([], [1, shape[1], 0, typeof shape[3] === "number" ? shape[3] : width / heads]);
  }
  return inputs;
}

/** The row that generates onwards from `inputs`. The reference runs their step, so no engine waits for a long prompt. */
async function tokenRow(name, reference, file, inputs) {
  const generation = await reference.generation({ file, inputs });
  await generation.step();
  return { name, file, ...generation.save(), steps: 2, timed: true };
}

const describeTokens =
  (tokenizer) =>
  ({ tokens }) =>
    JSON.stringify(tokenizer.decode(tokens, { skip_special_tokens: true }));

/** A decoder-only model. It has a row for a token at each of `contexts`, and one for a prompt. */
export const languageModel = (name, prompt, contexts) => async (folder, reference) => {
  const file = onnxFile(folder, name);
  const tokenizer = await loadTokenizer(folder);
  const start = (tokens) => firstInputs(folder, reference, file, tokens);
  const passage = tokenizer.encode(`${SPEECH}\n\n`);
  const text = (length) => Array.from({ length }, (_, i) => passage[i % passage.length]);

  const inputs = await start(tokenizer.encode(prompt));
  const jobs = [{ name: "generation", file, inputs, steps: CHECKED_TOKENS, answers: true }];
  for (const context of contexts) {
    const row = `token at ${context.toLocaleString("en")} of context`;
    jobs.push(await tokenRow(row, reference, file, await start(text(context))));
  }
  jobs.push({ name: `prompt of ${PROMPT_TOKENS}`, file, inputs: await start(text(PROMPT_TOKENS)), timed: true });
  return { jobs, describe: describeTokens(tokenizer) };
};

/** `prepare` returns the inputs of the encoder, the decoder's first tokens, and any other inputs of the decoder. */
const encoderDecoder = (prepare) => async (folder, reference) => {
  const tokenizer = await loadTokenizer(folder);
  const { encoderInputs, startTokens, decoderInputs } = await prepare(folder, tokenizer);
  const encoder = { name: "encoder", file: onnxFile(folder, "encoder_model"), inputs: encoderInputs, timed: true };
  const { outputs } = await reference.evaluate(encoder);

  const file = onnxFile(folder, "decoder_model_merged");
  const inputs = {
    ...(await firstInputs(folder, reference, file, startTokens)),
    ...decoderInputs,
    encoder_hidden_states: outputs.last_hidden_state,
  };
  const generation = { name: "generation", file, inputs, steps: CHECKED_TOKENS, answers: true };
  const token = await tokenRow("decoded token", reference, file, inputs);
  return { jobs: [encoder, generation, token], describe: describeTokens(tokenizer) };
};

export const t5 = encoderDecoder((folder, tokenizer) => {
  const tokens = tokenizer.encode(`translate English to German: ${SPEECH.split(". ")[0]}.`);
  const mask = int64(tokens.map(() => 1));
  return {
    encoderInputs: { input_ids: int64(tokens), attention_mask: mask },
    startTokens: [readJson(folder, "config").decoder_start_token_id],
    decoderInputs: { encoder_attention_mask: mask },
  };
});

export const whisper = encoderDecoder(async (folder, tokenizer) => {
  const extract = await loadFeatureExtractor(folder);
  const { input_features } = await extract(await loadSpeech());
  const task = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>";
  return {
    encoderInputs: { input_features: fromOrt(input_features) },
    startTokens: tokenizer.encode(task, { add_special_tokens: false }),
  };
});
