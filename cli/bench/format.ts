import { quoted } from "../../compiler/ir/text/printer.ts";
import { formatBytes, formatSignificant } from "../display/text.ts";
import type { Benchmark, KernelProfile } from "./measure.ts";
import { sum } from "./runner.ts";

const MAX_LISTED = 8;

const rounded = (value: number): string => formatSignificant(value, 3);

function formatTime(milliseconds: number): string {
  if (milliseconds >= 1000) return `${rounded(milliseconds / 1000)} s`;
  return milliseconds >= 1 ? `${rounded(milliseconds)} ms` : `${rounded(milliseconds * 1000)} µs`;
}

function list(items: readonly string[]): string {
  const more = items.length - MAX_LISTED;
  return items.slice(0, MAX_LISTED).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

function table(kernels: readonly KernelProfile[]): string[] {
  const figures = (cells: readonly string[]): string => `${cells.map((cell) => cell.padStart(8)).join(" ")}  `;
  const heading = figures(["kernel", "time", "share", "GFLOP/s", "calls", "of limit", "limit"]);
  const rows = kernels.flatMap(({ kernel, milliseconds, share, gflopsPerSecond, calls, limit, ...about }) => {
    const rate = gflopsPerSecond === null ? "-" : rounded(gflopsPerSecond);
    const reached = limit ? [`${(100 * limit.share).toFixed(0)}%`, limit.by] : ["-", "-"];
    const ops = list([...new Set(about.ops)].map(quoted)) || "copy";
    return [
      figures([`${kernel}`, formatTime(milliseconds), `${(100 * share).toFixed(1)}%`, rate, `${calls}`, ...reached]) +
        (about.lines.length > 0 ? `${ops} at ${list(about.lines)}` : ops),
      `${" ".repeat(heading.length)}${list(about.reads) || "nothing"} → ${list(about.writes)}; ${about.schedule}`,
    ];
  });
  return [`${heading}ops, shapes and schedule`, ...rows];
}

export function formatBenchmark(result: Benchmark): string {
  const { name, target, milliseconds, samples, memory, kernels } = result;
  const range = `${formatTime(milliseconds.min)} to ${formatTime(milliseconds.max)}`;
  const lines = [`${name} on ${target}: median ${formatTime(milliseconds.median)} (${range} in ${samples} samples)`];
  if (memory) {
    const { peak, ...parts } = memory;
    const shares = Object.entries(parts).map(([part, bytes]) => `${part} ${formatBytes(bytes)}`);
    lines.push(
      `compiled in ${formatTime(result.compileMilliseconds)}`,
      `peak memory ${formatBytes(peak)}: ${shares.join(", ")}`,
    );
  }
  if (kernels) {
    const total = formatTime(sum(kernels.map((kernel) => kernel.milliseconds)));
    const caveat = result.clock === "round-trips" ? ", each with a round trip, as this GPU has no timestamps" : "";
    lines.push(`kernels: ${kernels.length}, taking ${total}${caveat}`, "", ...table(kernels));
  }
  return lines.join("\n");
}
