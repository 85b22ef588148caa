import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { Tokenizer } from "@huggingface/tokenizers";
import { loadModel, readJson } from "./artefact.ts";
import { download } from "./download.ts";
import { conversation, perplexity } from "./generate.ts";

// Answers QUESTION, or each line of stdin: `main.js [--float32] [--perplexity FILE] [QUESTION]`.

const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";
const LONGEST_ANSWER = 300;

const { values: flags, positionals } = parseArgs({
  options: { float32: { type: "boolean" }, perplexity: { type: "string" } },
  allowPositionals: true,
});
const folder = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "tracefuse-chat", MODEL);
await download(MODEL, folder);
const quantize = flags.float32 ? undefined : "int4";
const model = await loadModel(folder, join(folder, quantize ?? "unquantized"), quantize);
const tokenizer = new Tokenizer(readJson(folder, "tokenizer.json"), readJson(folder, "tokenizer_config.json"));

/** Prints the text of each token as it comes, and returns their number. A character may span several tokens. */
function stream(ids: Iterable<number>): number {
  let pending: number[] = [];
  let count = 0;
  for (const id of ids) {
    count++;
    pending.push(id);
    const text = tokenizer.decode(pending);
    if (text.endsWith("\uFFFD")) continue;
    process.stdout.write(text);
    pending = [];
  }
  console.log(pending.length > 0 ? tokenizer.decode(pending) : "");
  return count;
}

async function* questions(): AsyncGenerator<string> {
  const lines = createInterface({ input: process.stdin, terminal: false });
  process.stderr.write("> ");
  for await (const line of lines) {
    if (line.trim()) yield line;
    process.stderr.write("> ");
  }
}

async function chat(): Promise<void> {
  const answer = conversation(model, readJson(folder, "config.json").eos_token_id);
  // The cache holds the earlier turns, up to the end of the last answer, so a prompt needs only the text after that.
  let opening = `<|im_start|>system\n${SYSTEM}`;
  for await (const question of positionals.length > 0 ? [positionals.join(" ")] : questions()) {
    const prompt = `${opening}<|im_end|>\n<|im_start|>user\n${question}<|im_end|>\n<|im_start|>assistant\n`;
    opening = "";
    const start = performance.now();
    const count = stream(answer(tokenizer.encode(prompt).ids, LONGEST_ANSWER));
    console.error(`${count} tokens in ${((performance.now() - start) / 1000).toFixed(1)} s`);
  }
}

if (flags.perplexity) {
  const { ids } = tokenizer.encode(readFileSync(flags.perplexity, "utf8"));
  if (ids.length < 2) throw new Error(`${flags.perplexity} needs at least two tokens.`);
  console.log(`perplexity ${perplexity(model, ids).toFixed(2)} over ${ids.length} tokens`);
} else {
  await chat();
}
