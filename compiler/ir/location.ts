import { type ErrorCode, type SourcePosition, TracefuseError } from "../../runtime/errors.ts";
import { codedExhaustion } from "./exhaustion.ts";
import { obtain } from "./maps.ts";
import { type Marks, marked } from "./marks.ts";

/** Where an op was written. The position may be worked out on first use: reading a stack costs far more than taking one. */
export interface Location {
  readonly position: SourcePosition | undefined;
  readonly marks?: Marks;
  /** The location that the marks were added to. */
  readonly source?: Location;
  /** Set where one line stands for many ops that the user did not write, as a call of an imported model does. */
  readonly shared?: boolean;
}

const FRAME = /(?:\(|\bat (?:async )?|@)([^()]*(?:\([^()]*\)[^()]*)*):(\d+):(\d+)\)?$/;
// Node's own modules, and the names that Bun gives to built-in functions and to the initialisers of fields.
const HOST_FILE = /^node:|^(?:native|unknown)$/;
const OWN_FOLDER = /^(?:dist\/)?(?:runtime|compiler|library|formats|cli)\//;
// Deep enough to climb out of nested composites, whose bodies are traced by library code.
const STACK_DEPTH = 42;
// Reading a stack costs by the frame, and this many reach the user's line from most ops.
const USUAL_DEPTH = 14;

function plainPath(file: string): string {
  if (/^https?:/.test(file)) return file.replace(/[?#].*$/, "");
  if (!file.startsWith("file://")) return file.replaceAll("\\", "/");
  return decodeURIComponent(file.slice("file://".length).replace(/[?#].*$/, "")).replace(/^\/(?=\w:)/, "");
}

// In the package this file is a part of the bundle that scripts/bundle-library.js makes.
const THIS_FILE = /(?:compiler\/ir\/location\.ts|dist\/library\/bundle\.js)$/;
// workerd has no import.meta.url.
const PACKAGE_ROOT = plainPath(import.meta.url ?? "").replace(THIS_FILE, "");

// Vite's dev server bundles packages into chunks in one folder.
const CHUNK_FOLDER = /^.*\/node_modules\/\.vite\//.exec(PACKAGE_ROOT)?.[0];

export function isOwnFile(file: string): boolean {
  if (CHUNK_FOLDER) return file.startsWith(CHUNK_FOLDER);
  return file.startsWith(PACKAGE_ROOT) && (file === PACKAGE_ROOT || OWN_FOLDER.test(file.slice(PACKAGE_ROOT.length)));
}

/** The innermost frame of a stack trace that lies in the user's code. */
export function userPosition(stack: string): SourcePosition | undefined {
  for (const line of stack.split("\n")) {
    const match = FRAME.exec(line);
    if (!match) continue;
    const file = plainPath(match[1]);
    if (!HOST_FILE.test(file) && !isOwnFile(file)) return { file, line: +match[2], column: +match[3] };
  }
  return undefined;
}

/** An error whose stack has `depth` frames, if the call is so deep. */
function takeStack(depth: number): Error {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = depth;
  const error = new Error();
  Error.stackTraceLimit = limit;
  return error;
}

/** A location whose stack is read on first use. */
class CallSite implements Location {
  #error: Error | undefined;
  #position: SourcePosition | undefined;

  constructor() {
    this.#error = takeStack(STACK_DEPTH);
  }

  get position(): SourcePosition | undefined {
    if (this.#error) this.#position = userPosition(this.#error.stack ?? "");
    this.#error = undefined;
    return this.#position;
  }
}

/** Set within `keepingNoStacks`: the position in each stack that has been read. An unrolled loop has the same few. */
let positions: Map<string, SourcePosition | undefined> | undefined;

function newSite(): Location {
  if (!positions) return new CallSite();
  for (const depth of [USUAL_DEPTH, STACK_DEPTH]) {
    const position = obtain(positions, takeStack(depth).stack ?? "", userPosition);
    if (position) return { position };
  }
  return { position: undefined };
}

let masking = false;
let pinned: Location | undefined;

/** The line of the user's code that is running now. */
export function callSite(): Location {
  const site = pinned ?? newSite();
  return masking ? marked(site, { masked: true }) : site;
}

/** Calls `f`, all of whose ops belong to the line that is running now, so that the stack is taken once. */
export function atOneCallSite<T>(f: () => T): T {
  const outer = pinned;
  pinned ??= Object.assign(newSite(), { shared: true });
  try {
    return f();
  } finally {
    pinned = outer;
  }
}

/** Whether `atOneCallSite` is running, as it is throughout the call of an imported model. */
export const isAtOneCallSite = (): boolean => pinned !== undefined;

/**
 * Calls `f`, whose result will be cached, and reads each stack as it is taken. An unread stack keeps alive the function
 * and the `this` of each frame, and so the arguments of the call that is running.
 */
export function keepingNoStacks<T>(f: () => T): T {
  const outer = positions;
  positions ??= new Map();
  try {
    return f();
  } finally {
    positions = outer;
  }
}

/** Calls `f`, whose ops may make NaNs that the caller masks away. `findNaN` reports those only if one gets out. */
export function expectingNaN<T>(f: () => T): T {
  const outer = masking;
  masking = true;
  try {
    return f();
  } finally {
    masking = outer;
  }
}

/** Throws a coded error that points at the user's running line, or at `location`. */
export function fail(code: ErrorCode, reason: string, location: Location = callSite()): never {
  throw new TracefuseError(code, reason, location.position);
}

/** Drops the folders, which say nothing to a reader of a dump and must not leak into an artefact. */
export const withoutFolders = (position: SourcePosition): SourcePosition => ({
  ...position,
  file: position.file.slice(position.file.lastIndexOf("/") + 1),
});

/** `error`, with a code and the user's line if it says that the engine's stack or memory has run out. */
export function withCode(error: unknown): unknown {
  const coded = codedExhaustion(error);
  if (!coded) return error;
  return new TracefuseError(
    coded.code,
    coded.reason,
    userPosition((error as Error).stack ?? "") ?? callSite().position,
  );
}

/** Runs `action`, and points any coded error that has no position at `location`, or at the user's running line. */
export function atCallSite<T>(action: () => T, location?: Location): T {
  try {
    return action();
  } catch (error) {
    if (!(error instanceof TracefuseError) || error.position) throw withCode(error);
    return fail(error.code, error.reason, location);
  }
}
