import { Choices } from "./choices.js";
import { npy, npz, safetensors } from "./formats/arrays.js";
import { checkpointState, checkpointV1, checkpointV2 } from "./formats/checkpoints.js";
import { flags, signatures } from "./formats/command-line.js";
import { ir, irWeights } from "./formats/ir.js";
import { onnx } from "./formats/onnx.js";
import { einsum, index } from "./formats/subscripts.js";
import { csv, json } from "./formats/tables.js";
import { frozenGraph, savedModel } from "./formats/tensorflow.js";
import { weights } from "./formats/weights.js";
import { Sandbox } from "./sandbox.js";
import { shrink } from "./shrink.js";

/**
 * Every parser, by name. An input is a record of bytes by file name, and each parser has:
 * - `count`: how many inputs it gets through in about a second;
 * - `seeds()`: what to mutate;
 * - `mutate(seed, choices)`: an input;
 * - `read(input, folder)`: returns if the input is accepted and behaves. `folder` holds its files, if `onDisk` is set;
 * - `simpler(input)`, optionally: smaller inputs that are as well formed.
 */
export const PARSERS = {
  ir,
  "ir-weights": irWeights,
  npy,
  npz,
  safetensors,
  onnx,
  "checkpoint-v1": checkpointV1,
  "checkpoint-v2": checkpointV2,
  "checkpoint-state": checkpointState,
  "frozen-graph": frozenGraph,
  "saved-model": savedModel,
  csv,
  json,
  einsum,
  index,
  flags,
  signatures,
  weights,
};

/**
 * Gives a parser the `count` inputs of the seeds from `seed` on. Each fault is listed once, with the first seed that met it.
 * Runs that follow each other may share a `sandbox`, which the caller then closes.
 */
export async function fuzzParser(name, { seed = 1, count, sandbox: shared } = {}) {
  const sandbox = shared ?? new Sandbox();
  const parser = await sandbox.parser(name);
  const seeds = await parser.seeds();
  const tally = { accepted: 0, refused: 0 };
  const faults = new Map();
  try {
    for (let next = seed; next < seed + (count ?? parser.count); next++) {
      const choices = new Choices(next);
      const input = parser.mutate(choices.pick(seeds), choices);
      const outcome = await sandbox.judge(name, input);
      if (outcome.verdict !== "failed") tally[outcome.verdict]++;
      else if (!faults.has(outcome.fault)) {
        const small = await shrink(input, outcome, (candidate) => sandbox.judge(name, candidate), parser.simpler);
        faults.set(outcome.fault, { seed: next, ...small });
      }
    }
  } finally {
    if (!shared) await sandbox.close();
  }
  return { ...tally, failures: [...faults.values()] };
}
