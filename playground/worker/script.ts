import { originalPositionFor, TraceMap } from "@jridgewell/trace-mapping";
import { transform } from "sucrase";
import { type SourcePosition, TracefuseError } from "../../runtime/errors.ts";
import { MODEL_FILE } from "../protocol.ts";

// It shares the first line with the source, so that every line keeps its number.
const OPENING = "(async (require, exports) => {";
const PLACE = new RegExp(`(?<=${MODEL_FILE.replace(".", "\\.")}:)(\\d+):(\\d+)`, "g");

function toJavaScript(source: string) {
  try {
    return transform(source, {
      transforms: ["typescript", "imports"],
      disableESTransforms: true,
      filePath: MODEL_FILE,
      sourceMapOptions: { compiledFilename: MODEL_FILE },
    });
  } catch (error) {
    const { message, loc } = error as Error & { loc?: { line: number; column: number } };
    const reason = message.replace(/^Error transforming \S+ | \(\d+:\d+\)$/g, "");
    throw new TracefuseError("syntax-error", reason, loc && { file: MODEL_FILE, ...loc });
  }
}

/** Sucrase ends the declaration after the first variable of `export const a = 1, b = 2`, and leaves the rest undeclared. */
function checkExports(code: string): void {
  const found = /; exports\.([\w$]+) = \1\s*,/.exec(code);
  if (!found) return;
  const position = { file: MODEL_FILE, line: code.slice(0, found.index).split("\n").length, column: 1 };
  throw new TracefuseError(
    "unsupported",
    "In the playground, give each exported variable an export of its own.",
    position,
  );
}

/** Where the engine finds a syntax error in `code`. What `eval` throws does not say, but a worker that cannot start does. */
function placeOfError(code: string): Promise<SourcePosition | undefined> {
  const url = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
  return new Promise((resolve) => {
    new Worker(url).addEventListener("error", (event) => {
      event.preventDefault();
      (event.target as Worker).terminate();
      URL.revokeObjectURL(url);
      resolve(event.lineno ? { file: MODEL_FILE, line: event.lineno, column: event.colno } : undefined);
    });
  });
}

/** The edited TypeScript module, as JavaScript that can be run. */
export class Script {
  readonly #code: string;
  readonly #map: TraceMap;

  constructor(source: string) {
    const { code, sourceMap } = toJavaScript(source);
    checkExports(code);
    this.#code = code;
    this.#map = new TraceMap({
      ...sourceMap,
      version: 3,
      sources: [MODEL_FILE],
      names: [],
      mappings: sourceMap?.mappings ?? "",
    });
  }

  /** Runs the module, and gives its exports. */
  async run(importer: (specifier: string) => unknown): Promise<Record<string, unknown>> {
    const exports = {};
    await (await this.#parse())(importer, exports);
    return exports;
  }

  /** The place in the source of a place in the code that ran. */
  locate({ file, line, column }: SourcePosition): SourcePosition {
    const start = column - 1 - (line === 1 ? OPENING.length : 0);
    const original = originalPositionFor(this.#map, { line: Math.max(line, 1), column: Math.max(start, 0) });
    return { file, line, column: (original.column ?? 0) + 1 };
  }

  /** `text`, with each `model.ts:line:column` in it located. */
  locateAll(text: string): string {
    return text.replace(
      PLACE,
      (_, line, column) => `${line}:${this.locate({ file: MODEL_FILE, line: +line, column: +column }).column}`,
    );
  }

  async #parse(): Promise<(importer: unknown, exports: object) => Promise<void>> {
    const code = `${OPENING}${this.#code}\n})`;
    try {
      // biome-ignore lint/security/noGlobalEval: running the reader's own code is what this worker is for.
      return globalThis.eval(`${code}\n//# sourceURL=${MODEL_FILE}`);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw new TracefuseError("syntax-error", error.message, await placeOfError(code));
    }
  }
}
