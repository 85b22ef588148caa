import { bytesPerElement, elementCount, storedLength, viewOf, wordsPerElement } from "./arrays.ts";
import { FLAG_BITS, statusFailure } from "./checks.ts";
import { TracefuseError } from "./errors.ts";
import { formatValues } from "./format.ts";
import type { CheckSite, FunctionManifest, LoggedValue, LogLayout } from "./manifest.ts";
import { evaluateSize, type Sizes } from "./sizes.ts";

/**
 * The log is a list of 32-bit words: the status word, the number of words that the entries take, and the number of entries
 * that did not fit. Then come the values of the assertion that failed, and then the entries: a site, and its value.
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
  // A copy, since whoever has replaced `console.log` may run compiled code in this memory.
  const words = new Int32Array(buffer, address, length).slice(0, entries + new Int32Array(buffer, address)[LOG.used]);
  let next = entries;
  const take = ({ dtype, edge, ...value }: LoggedValue): string => {
    const [shape, stored] = [value.shape, value.stored].map((axes) => axes.map((size) => evaluateSize(size, sizes)));
    const own = words.slice(next, next + elementCount(stored) * wordsPerElement(dtype));
    const data = bytesPerElement(dtype) < 4 ? own : viewOf(dtype, own.buffer, 0, storedLength(dtype, stored));
    next += own.length;
    return formatValues({ dtype, shape, data }, stored, edge);
  };
  while (next < words.length) {
    const { message, values = [] } = fn.checks[words[next++]];
    printValue(message, take(values[0]));
  }
  const dropped = words[LOG.dropped] >>> 0;
  if (dropped > 0)
    console.log(`tracefuse: ${dropped} more ${dropped > 1 ? "entries" : "entry"} did not fit in the log.`);

  const status = words[LOG.status];
  if (status === 0) return;
  const site = fn.checks[status >> FLAG_BITS];
  next = LOG.failure;
  throw site?.values ? assertionFailure(site, site.values.map(take)) : statusFailure(fn.checks, status);
}
