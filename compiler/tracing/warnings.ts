import type { SourcePosition } from "../../runtime/errors.ts";
import type { Graph } from "../ir/graph.ts";

const at = (position: SourcePosition | undefined): string =>
  position ? `\n  at ${position.file}:${position.line}:${position.column}` : "";

const UNROLL_LIMIT = 10_000;
// Resolving a source position is slow, so the ops are sampled. This many samples estimate a line's share to a few
// percent.
const SAMPLES = 500;
// Stepping by the golden ratio spreads the samples evenly, and cannot fall into step with the length of a loop body.
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

const unrolledLines = new Set<string>();

/** Warns, once for each line, of a JavaScript loop that tracing has unrolled into very many ops. */
export function warnOfUnrolling({ operations }: Graph): void {
  if (operations.length <= UNROLL_LIMIT) return;
  const counts = new Map<string, number>();
  for (let sample = 0; sample < SAMPLES; sample++) {
    const { location } = operations[Math.floor(((sample * GOLDEN_RATIO) % 1) * operations.length)];
    const position = location?.shared ? undefined : location?.position;
    if (!position) continue;
    const line = `${position.file}:${position.line}`;
    const count = (counts.get(line) ?? 0) + 1;
    counts.set(line, count);
    if ((count / SAMPLES) * operations.length <= UNROLL_LIMIT || unrolledLines.has(line)) continue;
    unrolledLines.add(line);
    console.warn(
      "tracefuse: this line was traced into more than 10,000 ops. A JavaScript loop is unrolled, so compiling it takes " +
        `longer with every step: use lax.scan or lax.foriLoop, whose body is compiled once.${at(position)}`,
    );
  }
}
