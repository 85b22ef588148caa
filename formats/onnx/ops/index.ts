import { CONSTANTS } from "./constants.ts";
import type { OnnxOp, OnnxOps } from "./node.ts";

// biome-ignore format: one topic on each line
const TOPICS: readonly OnnxOps[] = [
  CONSTANTS,
];

/** Every op that computes on tensors, by type. Those with subgraphs are in `../control/`. */
export const OPS: ReadonlyMap<string, OnnxOp> = new Map(TOPICS.flatMap((topic) => Object.entries(topic)));
