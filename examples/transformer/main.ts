import { readFileSync } from "node:fs";
import { np, random, type Tensor } from "tracefuse";
import { progressBar } from "../mnist/progress.ts";
import { CONTEXT } from "./model.ts";
import { sample } from "./sample.ts";
import { train } from "./train.ts";

// Trains on a text file, and samples from the model: node dist/examples/transformer/main.js [FILE] [STEPS]

const [file = "docs/reference/library.md", steps = "1000"] = process.argv.slice(2);
const characters = [...readFileSync(file, "utf8").replace(/\s+/g, " ").trim()];
if (characters.length <= CONTEXT) throw new Error(`${file} must have more than ${CONTEXT} characters.`);
const alphabet = [...new Set(characters)].sort();
const tokens = np.array(Int32Array.from(characters, (character) => alphabet.indexOf(character)));
const spell = (sequence: Tensor): string => Array.from(sequence.data(), (token) => alphabet[token]).join("");

const progress = progressBar("training", Number(steps));
const weights = train(tokens, alphabet.length, Number(steps), (done, loss) =>
  progress(done, () => `loss ${loss.item().toFixed(3)}`),
);
for (const key of random.split(random.key(1), { num: 5 }))
  console.log(spell(sample(weights, tokens.get(":4"), key, 0.7)));
