import { BRANCHES } from "../control/if.ts";
import { LOOPS } from "../control/loop.ts";
import { SCANS } from "../control/scan.ts";
import { SEQUENCES } from "../control/sequences.ts";
import { LINEAR_MODELS } from "./classical/linear.ts";
import { NGRAMS } from "./classical/ngrams.ts";
import { SUPPORT_VECTOR_MACHINES } from "./classical/svm.ts";
import { TABULAR } from "./classical/tabular.ts";
import { TREES } from "./classical/trees.ts";
import { ACTIVATIONS } from "./layers/activations.ts";
import { ATTENTION } from "./layers/attention.ts";
import { FUSED_ATTENTION } from "./layers/fused-attention.ts";
import { FUSED_LAYERS } from "./layers/fused-layers.ts";
import { GROUP_QUERY_ATTENTION } from "./layers/group-query-attention.ts";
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
import { RANDOM } from "./math/random.ts";
import { REDUCTIONS } from "./math/reductions.ts";
import { GATHER_BLOCKS } from "./quantized/gather-blocks.ts";
import { INTEGER_PRODUCTS } from "./quantized/integer-products.ts";
import { QUANTIZATION } from "./quantized/quantization.ts";
import { QUANTIZED_LAYERS } from "./quantized/quantized-layers.ts";
import type { OpRecord } from "./record.ts";
import { CONVOLUTIONS } from "./vision/convolutions.ts";
import { DETECTION } from "./vision/detection.ts";
import { GRIDS } from "./vision/grids.ts";
import { PATCHES } from "./vision/patches.ts";
import { POOLS } from "./vision/pools.ts";
import { RESIZING } from "./vision/resizing.ts";

const FAMILIES: readonly Readonly<Record<string, OpRecord>>[] = [
  ACTIVATIONS,
  ATTENTION,
  AUDIO,
  BRANCHES,
  CONSTANTS,
  CONVOLUTIONS,
  CREATION,
  DETECTION,
  ELEMENTWISE,
  FUSED_ATTENTION,
  FUSED_LAYERS,
  GATHER_BLOCKS,
  GATHERING,
  GRIDS,
  GROUP_QUERY_ATTENTION,
  INTEGER_PRODUCTS,
  LINEAR_MODELS,
  LOOPS,
  LOSSES,
  NGRAMS,
  NORMALIZATION,
  PADDING,
  PATCHES,
  POOLS,
  PRODUCTS,
  QUANTIZATION,
  QUANTIZED_LAYERS,
  RANDOM,
  RECURRENT,
  REDUCTIONS,
  RESIZING,
  SCANS,
  SELECTING,
  SEQUENCES,
  SHAPES,
  SLICING,
  SUPPORT_VECTOR_MACHINES,
  TABULAR,
  TREES,
];

/** The record of every op, by type. */
export const OPS: ReadonlyMap<string, OpRecord> = new Map(FAMILIES.flatMap((family) => Object.entries(family)));
