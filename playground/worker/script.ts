import { originalPositionFor, TraceMap } from "@jridgewell/trace-mapping";
import { transform } from "sucrase";
import { type SourcePosition, TracefuseError } from "../../runtime/errors.ts";
import { MODEL_FILE } from "../protocol.ts";

const POSITION = new RegExp(`(?<=${MODEL_FILE.replace(".", "\\.")}:)(\\d+):(\\d+)`, "g");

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

/**
 * The position of `error`, which `eval` threw for `code`. Firefox puts it on the error. Other engines give it only in the
 * error event of a worker that fails to start.
 */
async function positionOfSyntaxError(error: SyntaxError, code: string): Promise<SourcePosition | undefined> {
  const { lineNumber, columnNumber = 1 } = error as { lineNumber?: number; columnNumber?: number };
  if (lineNumber) return { file: MODEL_FILE, line: lineNumber, column: columnNumber };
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
  readonly #globals: Readonly<Record<string, unknown>>;
  /** The start of the function around the code. It shares the first line, so that every line keeps its number. */
  readonly #opening: string;

  /** The source sees `globals` in place of the worker's own. */
  constructor(source: string, globals: Readonly<Record<string, unknown>>) {
    this.#globals = globals;
    this.#opening = `(({ ${Object.keys(globals)} }) => async (require, exports) => {`;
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

  /** Runs the module, and returns its exports. */
  async run(importer: (specifier: string) => unknown): Promise<Record<string, unknown>> {
    const exports = {};
    const wrapper = await this.#parse();
    await wrapper(this.#globals)(importer, exports);
    return exports;
  }

  /** Maps a position in the JavaScript that ran to its position in the TypeScript source. */
  locate({ file, line, column }: SourcePosition): SourcePosition {
    const start = column - 1 - (line === 1 ? this.#opening.length : 0);
    const original = originalPositionFor(this.#map, { line: Math.max(line, 1), column: Math.max(start, 0) });
    return { file, line, column: (original.column ?? 0) + 1 };
  }

  /** Applies `locate` to each `model.ts:line:column` in `text`. */
  locateAll(text: string): string {
    return text.replace(
      POSITION,
      (_, line, column) => `${line}:${this.locate({ file: MODEL_FILE, line: +line, column: +column }).column}`,
    );
  }

  async #parse(): Promise<(globals: object) => (importer: unknown, exports: object) => Promise<void>> {
    const code = `${this.#opening}${this.#code}\n})`;
    try {
      // biome-ignore lint/security/noGlobalEval: running the user's code is what this worker is for.
      return globalThis.eval(`${code}\n//# sourceURL=${MODEL_FILE}`);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw new TracefuseError("syntax-error", error.message, await positionOfSyntaxError(error, code));
    }
  }
}
