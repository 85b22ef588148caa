// Programs on transformers.js. They run in Node and in a page, and do not know which engine is below.

import { env, pipeline, RawImage, random } from "@huggingface/transformers";

const SENTENCES = ["A warm, funny and thoroughly engaging film.", "The film is a bore."];
const PASSAGE = `Four score and seven years ago our fathers brought forth on this continent, a new nation, conceived in \
Liberty, and dedicated to the proposition that all men are created equal. Now we are engaged in a great civil war, \
testing whether that nation, or any nation so conceived and so dedicated, can long endure.`;

function load(host, task, model, dtype) {
  host.configureTransformers(env);
  return pipeline(task, model, { dtype, session_options: host.sessionOptions });
}

const ask = (content) => [{ role: "user", content }];
const POOLED = { pooling: "mean", normalize: true };

export async function featureExtraction(host, { dtype }) {
  const embed = await load(host, "feature-extraction", "minilm", dtype);
  const padded = await embed(SENTENCES, POOLED);
  const single = await embed(PASSAGE, POOLED);
  return {
    answer: `embeddings of shape [${padded.dims}] and [${single.dims}]`,
    numbers: [...padded.data, ...single.data],
  };
}

const labelled = (results) => ({
  answer: results.map(({ label }) => label).join("; "),
  numbers: results.map(({ score }) => score),
});

export async function textClassification(host) {
  const classify = await load(host, "text-classification", "distilbert", "fp32");
  return labelled(await classify(SENTENCES));
}

async function continueWithCache({ model, tokenizer }) {
  const options = { max_new_tokens: 4, do_sample: false, return_dict_in_generate: true };
  const first = await model.generate({ ...tokenizer("The capital of France is"), ...options });
  const soFar = tokenizer.decode(first.sequences.tolist()[0]);
  // Generating replaces the entries of the cache that it is given, so each continuation gets a cache of the same tensors.
  const Cache = first.past_key_values.constructor;
  const continuations = [];
  for (const more of [" The capital of Italy is", " Its river is called"]) {
    const past_key_values = new Cache({ ...first.past_key_values });
    const { sequences } = await model.generate({ ...tokenizer(soFar + more), ...options, past_key_values });
    continuations.push(tokenizer.decode(sequences.tolist()[0]));
  }
  return continuations;
}

export async function textGeneration(host, { model }) {
  const generate = await load(host, "text-generation", model, "q4");
  const greedy = { max_new_tokens: 6, do_sample: false };
  const [chat] = await generate(ask("What is the capital of France?"), greedy);
  random.seed(42);
  const [sampled] = await generate("Once upon a time", {
    max_new_tokens: 6,
    do_sample: true,
    top_k: 20,
    temperature: 0.9,
  });
  const batch = await generate(["Water boils at", "The largest planet of the solar system is"], greedy);
  const texts = [
    chat.generated_text.at(-1).content,
    sampled.generated_text,
    ...batch.map(([{ generated_text }]) => generated_text),
    ...(await continueWithCache(generate)),
  ];
  return { answer: texts.join(" | ") };
}

export async function translation(host) {
  const translate = await load(host, "text2text-generation", "t5", "fp32");
  const prompts = ["The house is wonderful.", "Thank you."].map((text) => `translate English to German: ${text}`);
  const results = await translate(prompts, { max_new_tokens: 10 });
  return { answer: results.map(({ generated_text }) => generated_text).join(" | ") };
}

const ENGLISH = { language: "en", task: "transcribe" };

export async function speechRecognition(host) {
  const transcribe = await load(host, "automatic-speech-recognition", "whisper", "fp32");
  const { text } = await transcribe(await host.speech(), ENGLISH);
  return { answer: text };
}

export async function imageClassification(host) {
  const classify = await load(host, "image-classification", "resnet50", "fp32");
  return labelled(await classify(await RawImage.read(host.zooFile("images/chelsea.png")), { top_k: 3 }));
}

export async function objectDetection(host) {
  const detect = await load(host, "object-detection", "detr", "fp32");
  // The processor would enlarge the photograph to 1,200 × 800 pixels, which takes four times as long.
  detect.processor.image_processor.do_resize = false;
  const found = await detect(await RawImage.read(host.zooFile("images/coffee.png")), { percentage: true });
  const { answer, numbers } = labelled(found);
  return { answer, numbers: [...numbers, ...found.flatMap(({ box }) => Object.values(box))] };
}

// The timed programs. Each loads a pipeline, and returns the call to time.

export async function timedEmbeddings(host, { dtype }) {
  const embed = await load(host, "feature-extraction", "minilm", dtype);
  return async () => ({ numbers: [...(await embed(PASSAGE, POOLED)).data] });
}

export async function timedGeneration(host, { model }) {
  const generate = await load(host, "text-generation", model, "q4");
  return async () => {
    const [{ generated_text }] = await generate(ask("Tell me about Paris."), { max_new_tokens: 32, do_sample: false });
    return { answer: generated_text.at(-1).content };
  };
}

export async function timedSpeechRecognition(host) {
  const transcribe = await load(host, "automatic-speech-recognition", "whisper", "fp32");
  const speech = await host.speech();
  return async () => ({ answer: (await transcribe(speech, ENGLISH)).text });
}
