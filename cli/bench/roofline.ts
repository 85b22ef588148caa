// The least time in which a wasm kernel could run: that of its arithmetic at the bare tile's rate, or that of its bytes.

import { buffersRead, buffersWritten, type Kernel, type Program } from "../../compiler/kernels/kernel.ts";
import { flopsOf } from "../../compiler/kernels/work.ts";
import type { Buffer } from "../../compiler/loops/expr.ts";
import { extentOf } from "../../compiler/loops/loops.ts";
import { bytesPerElement } from "../../runtime/arrays.ts";
import type { Arithmetic, Ceilings } from "./ceilings.ts";
import { type Bound, sum } from "./subject.ts";

function arithmeticOf(kernel: Kernel): Arithmetic {
  if (kernel.kind !== "product") return "float32";
  if (kernel.shortFactors || kernel.quantizedFactor?.allowsInt8) return "int8";
  return kernel.quantizedFactor ? "int16" : "float32";
}

/**
 * The bound on one run of `kernel`, unless its work depends on data. Weights come from wherever all `weightBytes` of the
 * program fit, since a call reads each once. Other buffers were written a moment ago, and come from wherever they alone fit.
 */
export function boundOf(kernel: Kernel, program: Program, ceilings: Ceilings, weightBytes: number): Bound | undefined {
  const points = extentOf([...kernel.outer, ...kernel.inner]);
  const flops = flopsOf(kernel);
  if (typeof points !== "number" || typeof flops !== "number") return undefined;

  // A gather reads only a part of its table.
  const bytesOf = ({ size, dtype }: Buffer): number =>
    Math.min(typeof size === "number" ? size : points, points) * bytesPerElement(dtype);
  const isWeight = (buffer: Buffer): boolean => program.locations.get(buffer)?.kind === "constant";
  const buffers = [...new Set([...buffersRead(kernel), ...buffersWritten(kernel)])];
  const weights = sum(buffers.filter(isWeight).map(bytesOf));
  const others = sum(buffers.map(bytesOf)) - weights;
  const memory = weights / ceilings.bandwidth(weightBytes) + others / ceilings.bandwidth(others);

  const arithmetic = arithmeticOf(kernel);
  const tile = (arithmetic === "float32" ? flops : 2 * points) / ceilings.tileRate(arithmetic);
  return { by: tile > memory ? "tile" : "memory", milliseconds: Math.max(tile, memory) / (program.threads ?? 1) };
}
