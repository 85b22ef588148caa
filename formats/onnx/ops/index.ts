import { ACTIVATIONS } from "./activations.ts";
import { ATTENTION } from "./attention.ts";
import { AUDIO } from "./audio.ts";
import { CONSTANTS } from "./constants.ts";
import { CONVOLUTIONS } from "./convolutions.ts";
import { CREATION } from "./creation.ts";
import { DETECTION } from "./detection.ts";
import { ELEMENTWISE } from "./elementwise.ts";
import { FUSED_ATTENTION } from "./fused-attention.ts";
import { FUSED_LAYERS } from "./fused-layers.ts";
import { GATHERING } from "./gathering.ts";
import { GRIDS } from "./grids.ts";
import { INTEGER_PRODUCTS } from "./integer-products.ts";
import { LOSSES } from "./losses.ts";
import { NGRAMS } from "./ngrams.ts";
import type { OnnxOp, OnnxOps } from "./node.ts";
import { NORMALIZATION } from "./normalization.ts";
import { PADDING } from "./padding.ts";
import { PATCHES } from "./patches.ts";
import { POOLS } from "./pools.ts";
import { PRODUCTS } from "./products.ts";
import { QUANTIZATION } from "./quantization.ts";
import { QUANTIZED_LAYERS } from "./quantized-layers.ts";
import { RECURRENT } from "./recurrent.ts";
import { REDUCTIONS } from "./reductions.ts";
import { RESIZING } from "./resizing.ts";
import { SELECTING } from "./selecting.ts";
import { SHAPES } from "./shapes.ts";
import { SLICING } from "./slicing.ts";
import { TABULAR } from "./tabular.ts";
import { TREES } from "./trees.ts";

// biome-ignore format: one topic on each line
const TOPICS: readonly OnnxOps[] = [
  CONSTANTS,
  SLICING,
  PADDING,
  NGRAMS,
  SHAPES,
  SELECTING,
  REDUCTIONS,
  GATHERING,
  ELEMENTWISE,
  CREATION,
  ACTIVATIONS,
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
  DETECTION,
  GRIDS,
  PATCHES,
  INTEGER_PRODUCTS,
  QUANTIZED_LAYERS,
  FUSED_LAYERS,
  FUSED_ATTENTION,
  TABULAR,
  TREES,
];

/** Every op that computes on tensors, by type. Those with subgraphs are in `../control/`. */
export const OPS: ReadonlyMap<string, OnnxOp> = new Map(TOPICS.flatMap((topic) => Object.entries(topic)));
