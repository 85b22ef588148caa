// The roofline model: a wasm kernel takes at least as long as its arithmetic, or its memory traffic, at the peak rate.

import { buffersRead, buffersWritten, type Kernel, type Program } from "../../compiler/kernels/kernel.ts";
import { flopsOf } from "../../compiler/kernels/work.ts";
import type { Buffer } from "../../compiler/loops/expr.ts";
import { extentOf } from "../../compiler/loops/loops.ts";
import { bytesPerElement } from "../../runtime/arrays.ts";
import type { PeakRates, TileArithmetic } from "./peak-rates.ts";
import { type Bound, sum } from "./runner.ts";

function arithmeticOf(kernel: Kernel): TileArithmetic {
  if (kernel.kind !== "product") return "float32";
  if (kernel.factorsFitInt16 || kernel.quantizedFactor?.allowsInt8) return "int8";
  return kernel.quantizedFactor ? "int16" : "float32";
}

/**
 * A lower bound on the time of one run of `kernel`, or `undefined` if its work depends on data. A call reads each weight
 * once, so weights come from the level of the memory hierarchy that holds all `weightBytes` of the program. Other buffers
 * were just written, so they come from the level that holds them alone.
 */
export function boundOf(
  kernel: Kernel,
  program: Program,
  peakRates: PeakRates,
  weightBytes: number,
): Bound | undefined {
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
  const memory = weights / peakRates.bandwidth(weightBytes) + others / peakRates.bandwidth(others);

  const arithmetic = arithmeticOf(kernel);
  const tile = (arithmetic === "float32" ? flops : 2 * points) / peakRates.tileRate(arithmetic);
  return { by: tile > memory ? "tile" : "memory", milliseconds: Math.max(tile, memory) / (program.threads ?? 1) };
}
