import { NGRAMS } from "./classical/ngrams.ts";
import { TABULAR } from "./classical/tabular.ts";
import { TREES } from "./classical/trees.ts";
import { ACTIVATIONS } from "./layers/activations.ts";
import { ATTENTION } from "./layers/attention.ts";
import { FUSED_ATTENTION } from "./layers/fused-attention.ts";
import { FUSED_LAYERS } from "./layers/fused-layers.ts";
import { LOSSES } from "./layers/losses.ts";
import { NORMALIZATION } from "./layers/normalization.ts";
import { RECURRENT } from "./layers/recurrent.ts";
import { CONSTANTS } from "./layout/constants.ts";
import { CREATION } from "./layout/creation.ts";
import { GATHERING } from "./layout/gathering.ts";
import { PADDING } from "./layout/padding.ts";
import { SELECTING } from "./layout/selecting.ts";
import { SHAPES } from "./layout/shapes.ts";
import { SLICING } from "./layout/slicing.ts";
import { AUDIO } from "./math/audio.ts";
import { ELEMENTWISE } from "./math/elementwise.ts";
import { PRODUCTS } from "./math/products.ts";
import { REDUCTIONS } from "./math/reductions.ts";
import type { OnnxOp, OnnxOps } from "./node.ts";
import { INTEGER_PRODUCTS } from "./quantized/integer-products.ts";
import { QUANTIZATION } from "./quantized/quantization.ts";
import { QUANTIZED_LAYERS } from "./quantized/quantized-layers.ts";
import { CONVOLUTIONS } from "./vision/convolutions.ts";
import { DETECTION } from "./vision/detection.ts";
import { GRIDS } from "./vision/grids.ts";
import { PATCHES } from "./vision/patches.ts";
import { POOLS } from "./vision/pools.ts";
import { RESIZING } from "./vision/resizing.ts";

const FAMILIES: readonly OnnxOps[] = [
  ACTIVATIONS,
  ATTENTION,
  AUDIO,
  CONSTANTS,
  CONVOLUTIONS,
  CREATION,
  DETECTION,
  ELEMENTWISE,
  FUSED_ATTENTION,
  FUSED_LAYERS,
  GATHERING,
  GRIDS,
  INTEGER_PRODUCTS,
  LOSSES,
  NGRAMS,
  NORMALIZATION,
  PADDING,
  PATCHES,
  POOLS,
  PRODUCTS,
  QUANTIZATION,
  QUANTIZED_LAYERS,
  RECURRENT,
  REDUCTIONS,
  RESIZING,
  SELECTING,
  SHAPES,
  SLICING,
  TABULAR,
  TREES,
];

/** Every op that computes on tensors, by type. Those with subgraphs are in `../control/`. */
export const OPS: ReadonlyMap<string, OnnxOp> = new Map(FAMILIES.flatMap((family) => Object.entries(family)));
