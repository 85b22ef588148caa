import { ATTENTION } from "./attention.ts";
import { AUDIO } from "./audio.ts";
import { CONSTANTS } from "./constants.ts";
import { CONVOLUTIONS } from "./convolutions.ts";
import { LOSSES } from "./losses.ts";
import type { OnnxOp, OnnxOps } from "./node.ts";
import { NORMALIZATION } from "./normalization.ts";
import { POOLS } from "./pools.ts";
import { PRODUCTS } from "./products.ts";
import { QUANTIZATION } from "./quantization.ts";
import { RECURRENT } from "./recurrent.ts";
import { RESIZING } from "./resizing.ts";

// biome-ignore format: one topic on each line
const TOPICS: readonly OnnxOps[] = [
  CONSTANTS,
  PRODUCTS,
  RECURRENT,
  ATTENTION,
  AUDIO,
  LOSSES,
  QUANTIZATION,
  CONVOLUTIONS,
  NORMALIZATION,
  POOLS,
  RESIZING,
];

/** Every op that computes on tensors, by type. Those with subgraphs are in `../control/`. */
export const OPS: ReadonlyMap<string, OnnxOp> = new Map(TOPICS.flatMap((topic) => Object.entries(topic)));
