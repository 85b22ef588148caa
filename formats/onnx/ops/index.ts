import { ATTENTION } from "./attention.ts";
import { AUDIO } from "./audio.ts";
import { CONSTANTS } from "./constants.ts";
import { LOSSES } from "./losses.ts";
import type { OnnxOp, OnnxOps } from "./node.ts";
import { PRODUCTS } from "./products.ts";
import { QUANTIZATION } from "./quantization.ts";
import { RECURRENT } from "./recurrent.ts";

// biome-ignore format: one topic on each line
const TOPICS: readonly OnnxOps[] = [
  CONSTANTS,
  PRODUCTS,
  RECURRENT,
  ATTENTION,
  AUDIO,
  LOSSES,
  QUANTIZATION,
];

/** Every op that computes on tensors, by type. Those with subgraphs are in `../control/`. */
export const OPS: ReadonlyMap<string, OnnxOp> = new Map(TOPICS.flatMap((topic) => Object.entries(topic)));
