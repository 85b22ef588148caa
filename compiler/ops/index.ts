import { GraphBuilder } from "../ir/builder.ts";
import type { Dialect } from "../ir/graph.ts";
import type { OpKind } from "../ir/kinds.ts";
import { fail } from "../ir/location.ts";
import type { OpTraits } from "../ir/traits.ts";
import type { Primitive } from "./primitive.ts";
import { attention } from "./primitives/attention/attention.ts";
import { bindSize } from "./primitives/bind-size.ts";
import { composite } from "./primitives/composite/composite.ts";
import { arithConstant, constant, dimValue, iota } from "./primitives/constants.ts";
import * as contractions from "./primitives/contractions.ts";
import { cond } from "./primitives/control/cond.ts";
import { empty, putRow, repeat, takeRow } from "./primitives/control/lowered.ts";
import { scan } from "./primitives/control/scan.ts";
import { whileLoop } from "./primitives/control/while.ts";
import { blockPrefixes, cummax, cummin, cumprod, cumsum } from "./primitives/cumulative.ts";
import { checkpoint } from "./primitives/custom/checkpoint.ts";
import { customDerivative } from "./primitives/custom/derivative.ts";
import { customLinear } from "./primitives/custom/linear.ts";
import { stopGradient } from "./primitives/custom/stop-gradient.ts";
import { dequantize } from "./primitives/dequantize.ts";
import { dynamicSlice, dynamicUpdateSlice } from "./primitives/dynamic-slicing.ts";
import { assert, checkNumerics, print, printGradient } from "./primitives/effects.ts";
import * as arithmetic from "./primitives/elementwise/arithmetic.ts";
import { bitcast, shiftLeft, shiftRightArithmetic, shiftRightLogical } from "./primitives/elementwise/bits.ts";
import * as complex from "./primitives/elementwise/complex.ts";
import { convert } from "./primitives/elementwise/convert.ts";
import * as logic from "./primitives/elementwise/logic.ts";
import { threefry } from "./primitives/elementwise/threefry.ts";
import * as transcendental from "./primitives/elementwise/transcendental.ts";
import { fftMirror, fftStage } from "./primitives/fourier/stages.ts";
import { fft, irfft, rfft } from "./primitives/fourier/transforms.ts";
import { gather, scatter } from "./primitives/indexing.ts";
import * as layout from "./primitives/layout.ts";
import {
  argmax,
  argmin,
  reduceAnd,
  reduceMax,
  reduceMin,
  reduceOr,
  reduceProd,
  reduceSum,
} from "./primitives/reductions.ts";
import { rankPositions, smallestPositions, truePositions } from "./primitives/selection.ts";
import { concatenate, pad, slice } from "./primitives/slicing.ts";
import { radixSort, sort } from "./primitives/sort.ts";
import { overlapAdd, windows } from "./primitives/windows.ts";

// The table of all ops. No record imports it, since that would be a cycle: a rule that builds a region gets the dialect
// from the graph or the emitter that it was given.

const { isNan, finite, ...comparisonsAndLogic } = logic;

/** A kind without a record is a type error here. */
const RECORDS: Record<OpKind, Primitive> = {
  "arith.constant": arithConstant,
  const: constant,
  dim: dimValue,
  iota,
  bind_size: bindSize,
  ...arithmetic,
  ...transcendental,
  ...comparisonsAndLogic,
  is_nan: isNan,
  is_finite: finite,
  shift_left: shiftLeft,
  shift_right_logical: shiftRightLogical,
  shift_right_arithmetic: shiftRightArithmetic,
  bitcast,
  threefry,
  convert,
  dequantize,
  ...complex,
  ...layout,
  slice,
  pad,
  concatenate,
  windows,
  overlap_add: overlapAdd,
  dynamic_slice: dynamicSlice,
  dynamic_update_slice: dynamicUpdateSlice,
  gather,
  scatter,
  reduce_sum: reduceSum,
  reduce_prod: reduceProd,
  reduce_min: reduceMin,
  reduce_max: reduceMax,
  reduce_and: reduceAnd,
  reduce_or: reduceOr,
  argmin,
  argmax,
  cumsum,
  cumprod,
  cummin,
  cummax,
  block_prefixes: blockPrefixes,
  sort,
  radix_sort: radixSort,
  smallest_positions: smallestPositions,
  rank_positions: rankPositions,
  true_positions: truePositions,
  fft,
  rfft,
  irfft,
  fft_stage: fftStage,
  fft_mirror: fftMirror,
  ...contractions,
  attention,
  check_numerics: checkNumerics,
  assert,
  print,
  print_gradient: printGradient,
  cond,
  while: whileLoop,
  scan,
  repeat,
  empty,
  take_row: takeRow,
  put_row: putRow,
  composite,
  checkpoint,
  custom_derivative: customDerivative,
  custom_linear: customLinear,
  stop_gradient: stopGradient,
};

/** Every primitive, by kind. */
export const PRIMITIVES: ReadonlyMap<string, Primitive> = new Map(Object.entries(RECORDS));

export const dialect: Dialect = (kind) => PRIMITIVES.get(kind);

export const primitiveOf = (kind: OpKind): Primitive =>
  PRIMITIVES.get(kind) ?? fail("invalid-argument", `There is no op named "${kind}".`);

export const newBuilder = (name: string): GraphBuilder => new GraphBuilder(name, dialect);

/** The kinds of op whose traits pass `test`. */
export const kindsWhere = (test: (traits: OpTraits) => boolean | undefined): OpKind[] =>
  [...PRIMITIVES.values()].filter(test).map(({ name }) => name);
