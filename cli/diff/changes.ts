import { allOperations } from "../../compiler/ir/operations.ts";
import type { PassDump } from "../../compiler/passes/pass.ts";
import { changedLines } from "./lines.ts";
import { StableNames } from "./stable-names.ts";

const WEIGHT = /^( *%\d+\w* = (?:const|arith\.constant) @)(\S+)/;
const REPEAT_NUMBER = /( name\("(?:[^"\\]|\\.)*?)_\d+("\)(?: \w+\(.*\))?)$/;
const LONG_CONSTANT = /( = (?:const|arith\.constant) \[(?:[^,\]]+, ){8})[^\]]+\]/;

function formatFirings(patterns: PassDump["patterns"]): string {
  const firings = Object.entries(patterns).map(([name, count]) => `${name} x${count}`);
  return firings.length > 0 ? `; fired ${firings.join(", ")}` : "";
}

/** The report of `--diff`: what each pass did to one function. */
export class PassChanges {
  readonly #forward: ((step: PassDump) => void) | undefined;
  readonly #sections: string[] = [];
  readonly #weights = new Map<object, number>();
  #last: { names: StableNames; text: string; lines: readonly string[]; ops: number } | undefined;

  /** Each dump is also passed to `forward`, so that `--dump` works together with `--diff`. */
  constructor(forward?: (step: PassDump) => void) {
    this.#forward = forward;
  }

  get text(): string {
    return this.#sections.join("\n");
  }

  /** The callback for the compiler option `dump`. */
  readonly record = (step: PassDump): void => {
    this.#forward?.(step);
    const heading = `=== ${String(this.#sections.length).padStart(2, "0")} ${step.pass}:`;
    const ops = allOperations(step.graph).length;
    const last = this.#last;
    if (step.text === last?.text)
      return void this.#sections.push(`${heading} no change${formatFirings(step.patterns)}`);
    const lines = last ? last.names.rename(this.#linesOf(step)) : this.#linesOf(step);
    this.#last = { names: last?.names ?? new StableNames(lines), text: step.text, lines, ops };
    if (!last) return void this.#sections.push(`${heading} ${ops} ops`);
    const changed = changedLines(last.lines, lines).map((line) => line.replace(LONG_CONSTANT, "$1...]"));
    const outcome = changed.length > 0 ? `${last.ops} -> ${ops} ops` : "no change";
    this.#sections.push([`${heading} ${outcome}${formatFirings(step.patterns)}`, ...changed].join("\n"));
  };

  /** The lines of a dump, with stable numbers for weights and repeated names: those shift when any op is added or removed. */
  #linesOf({ text, graph }: PassDump): string[] {
    const { weights } = graph;
    for (const { data } of Object.values(weights))
      if (!this.#weights.has(data)) this.#weights.set(data, this.#weights.size);
    const [, header, ...body] = text.trimEnd().split("\n");
    const withStableNumbers = (line: string): string =>
      line
        .replace(WEIGHT, (_, start, name) => `${start}weights.${this.#weights.get(weights[name].data)}`)
        .replace(REPEAT_NUMBER, "$1$2");
    return [header.replace(/ optimized \{$/, " {"), ...body.map(withStableNumbers)];
  }
}
