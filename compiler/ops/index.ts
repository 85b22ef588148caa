import { GraphBuilder } from "../ir/builder.ts";
import type { Dialect, Operation } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import * as arithmetic from "./arithmetic.ts";
import * as bits from "./bits.ts";
import * as complex from "./complex.ts";
import { composite } from "./composite.ts";
import { arithConstant, constant, dimValue, iota } from "./constants.ts";
import * as contractions from "./contractions.ts";
import { CONTROL_OPS } from "./control/index.ts";
import { convert } from "./convert.ts";
import { blockPrefixes, cummax, cummin, cumprod, cumsum } from "./cumulative.ts";
import { CUSTOM_OPS } from "./custom/index.ts";
import * as debug from "./debug.ts";
import * as effects from "./effects.ts";
import { FOURIER_OPS } from "./fourier/index.ts";
import { gather, scatter } from "./indexing.ts";
import * as layout from "./layout.ts";
import * as logic from "./logic.ts";
import * as lowered from "./lowered.ts";
import type { Primitive } from "./primitive.ts";
import { argmax, argmin, reduceAnd, reduceMax, reduceMin, reduceOr, reduceProd, reduceSum } from "./reductions.ts";
import { concatenate, pad, slice } from "./slicing.ts";
import { radixSort, sort } from "./sort.ts";
import { threefry } from "./threefry.ts";
import * as transcendental from "./transcendental.ts";
import { overlapAdd, windows } from "./windows.ts";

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
  { slice, pad, concatenate, windows, overlapAdd },
  { reduceSum, reduceProd, reduceMin, reduceMax, reduceAnd, reduceOr, argmin, argmax },
  { cumsum, cumprod, cummin, cummax, blockPrefixes },
  contractions,
  { gather, scatter },
  effects,
  debug,
  { composite },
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
