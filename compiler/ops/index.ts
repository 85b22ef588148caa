import { GraphBuilder } from "../ir/builder.ts";
import type { Dialect, Operation } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import type { Primitive } from "./primitive.ts";
import { composite } from "./primitives/composite/composite.ts";
import { arithConstant, constant, dimValue, iota } from "./primitives/constants.ts";
import * as contractions from "./primitives/contractions.ts";
import { CONTROL_OPS } from "./primitives/control/index.ts";
import * as lowered from "./primitives/control/lowered.ts";
import { blockPrefixes, cummax, cummin, cumprod, cumsum } from "./primitives/cumulative.ts";
import { CUSTOM_OPS } from "./primitives/custom/index.ts";
import { stopGradient } from "./primitives/custom/stop-gradient.ts";
import * as dynamicSlicing from "./primitives/dynamic-slicing.ts";
import * as effects from "./primitives/effects.ts";
import * as arithmetic from "./primitives/elementwise/arithmetic.ts";
import * as bits from "./primitives/elementwise/bits.ts";
import * as complex from "./primitives/elementwise/complex.ts";
import { convert } from "./primitives/elementwise/convert.ts";
import * as logic from "./primitives/elementwise/logic.ts";
import { threefry } from "./primitives/elementwise/threefry.ts";
import * as transcendental from "./primitives/elementwise/transcendental.ts";
import { FOURIER_OPS } from "./primitives/fourier/index.ts";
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
import { concatenate, pad, slice } from "./primitives/slicing.ts";
import { radixSort, sort } from "./primitives/sort.ts";
import { overlapAdd, windows } from "./primitives/windows.ts";

// The rules of ops with regions build graphs, and so import this file in turn. Others must reach their records through it.
const FAMILIES: readonly Record<string, Primitive>[] = [
  { arithConstant, constant, dimValue, iota },
  arithmetic,
  transcendental,
  logic,
  bits,
  { threefry, sort, radixSort },
  { convert },
  complex,
  layout,
  dynamicSlicing,
  { slice, pad, concatenate, windows, overlapAdd },
  { reduceSum, reduceProd, reduceMin, reduceMax, reduceAnd, reduceOr, argmin, argmax },
  { cumsum, cumprod, cummin, cummax, blockPrefixes },
  contractions,
  { gather, scatter },
  effects,
  { composite, stopGradient },
  CONTROL_OPS,
  lowered,
  CUSTOM_OPS,
  FOURIER_OPS,
];

/** Every primitive, by kind. */
export const PRIMITIVES: ReadonlyMap<string, Primitive> = new Map(
  FAMILIES.flatMap((family) => Object.values(family)).map((op) => [op.name, op]),
);

export const dialect: Dialect = (kind) => PRIMITIVES.get(kind);

export const primitiveOf = (kind: string): Primitive =>
  PRIMITIVES.get(kind) ?? fail("invalid-argument", `There is no op named "${kind}".`);

export const newBuilder = (name: string): GraphBuilder => new GraphBuilder(name, dialect);

/** Whether `op`, or anything in its regions, is an effect. */
export const hasEffect = (op: Pick<Operation, "kind" | "regions">): boolean =>
  primitiveOf(op.kind).effect === true || op.regions.some((region) => region.operations.some(hasEffect));
