import { bytesPerElement, elementCount, storedLength, viewOf, wordsPerElement } from "./arrays.ts";
import { FLAG_BITS, statusFailure } from "./checks.ts";
import { TracefuseError } from "./errors.ts";
import { formatValues } from "./format.ts";
import type { CheckSite, FunctionManifest, LoggedValue, LogLayout } from "./manifest.ts";
import { evaluateSize, type Sizes } from "./sizes.ts";

// Compiled code cannot call `console.log` or throw, so it writes prints and failed assertions to a log in memory. The
// host reads the log after the call.

/**
 * The offsets of the 32-bit words of a log:
 *
 *     status    the status word (see checks.ts)
 *     used      how many words the entries take
 *     dropped   how many entries did not fit
 *     failure   the start of the values of the assertion that failed
 *
 * The entries follow. Each is the index of a print in the manifest, and then its value.
 */
export const LOG = { status: 0, used: 1, dropped: 2, failure: 3 } as const;

export const printValue = (label: string, value: string): void => console.log(`${label}: ${value}`);

/** Each `{0}`, `{1}`… in the message stands for one of `values`, and `{0=7:text}` for the text if that value is 7. */
export function assertionFailure({ message, position }: CheckSite, values: readonly string[]): TracefuseError {
  const reason = message
    .replace(/\{(\d+)\}/g, (whole, i) => values[i] ?? whole)
    .replace(/\{(\d+)=(\d+):([^{}]*)\}/g, (whole, i, wanted, text) =>
      values[i] === wanted ? text : i in values ? "" : whole,
    );
  return new TracefuseError("check-failed", reason, position);
}

/** Prints the entries of the log at `address`, and throws if the call has failed. */
export function readLog(fn: FunctionManifest, buffer: ArrayBufferLike, address: number, sizes: Sizes): void {
  const { words: length, entries } = fn.log as LogLayout;
  // Copy the log first: a replaced `console.log` may run compiled code in this memory.
  const words = new Int32Array(buffer, address, length).slice(0, entries + new Int32Array(buffer, address)[LOG.used]);
  let next = entries;
  const readValue = ({ dtype, edge, ...value }: LoggedValue): string => {
    const shape = value.shape.map((size) => evaluateSize(size, sizes));
    const stored = value.stored.map((size) => evaluateSize(size, sizes));
    const valueWords = words.slice(next, next + elementCount(stored) * wordsPerElement(dtype));
    const data =
      bytesPerElement(dtype) < 4 ? valueWords : viewOf(dtype, valueWords.buffer, 0, storedLength(dtype, stored));
    next += valueWords.length;
    return formatValues({ dtype, shape, data }, stored, edge);
  };
  while (next < words.length) {
    const { message, values = [] } = fn.checks[words[next++]];
    printValue(message, readValue(values[0]));
  }
  const dropped = words[LOG.dropped] >>> 0;
  if (dropped > 0)
    console.log(`tracefuse: ${dropped} more ${dropped > 1 ? "entries" : "entry"} did not fit in the log.`);

  const status = words[LOG.status];
  if (status === 0) return;
  const site = fn.checks[status >> FLAG_BITS];
  next = LOG.failure;
  throw site?.values ? assertionFailure(site, site.values.map(readValue)) : statusFailure(fn.checks, status);
}
