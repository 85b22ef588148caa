import { type ErrorCode, type SourcePosition, TracefuseError } from "../../runtime/errors.ts";
import { exhaustionError } from "./exhaustion.ts";
import { getOrCompute } from "./maps.ts";
import { type Marks, markLocation } from "./marks.ts";

// Source locations. Each traced op records the user's line from a stack trace, so that errors and dumps can point at
// it.

/**
 * Where an op was written. `position` may be computed lazily, as formatting a stack trace costs far more than capturing
 * it.
 */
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
// Enough frames to reach the user's code from inside nested composites, whose bodies the library traces.
const STACK_DEPTH = 42;
// Formatting a stack trace takes time for each frame, and for most ops this many reach the user's line.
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

/** Captures the innermost `depth` frames of the stack. */
function captureStack(depth: number): Error {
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
    this.#error = captureStack(STACK_DEPTH);
  }

  get position(): SourcePosition | undefined {
    if (this.#error) this.#position = userPosition(this.#error.stack ?? "");
    this.#error = undefined;
    return this.#position;
  }
}

/**
 * Set inside `withEagerLocations`. It caches the parsing of stack traces, since an unrolled loop repeats the same few.
 */
let positionByStack: Map<string, SourcePosition | undefined> | undefined;

function captureLocation(): Location {
  if (!positionByStack) return new CallSite();
  for (const depth of [USUAL_DEPTH, STACK_DEPTH]) {
    const position = getOrCompute(positionByStack, captureStack(depth).stack ?? "", userPosition);
    if (position) return { position };
  }
  return { position: undefined };
}

let isNaNExpected = false;
let sharedLocation: Location | undefined;

/** The line of the user's code that is running now. */
export function callSite(): Location {
  const site = sharedLocation ?? captureLocation();
  return isNaNExpected ? markLocation(site, { masked: true }) : site;
}

/** Calls `f`, and gives all of its ops the location of the current line. The stack is then captured only once. */
export function withSharedLocation<T>(f: () => T): T {
  const outer = sharedLocation;
  sharedLocation ??= Object.assign(captureLocation(), { shared: true });
  try {
    return f();
  } finally {
    sharedLocation = outer;
  }
}

/** Whether `withSharedLocation` is running, as it is throughout the call of an imported model. */
export const hasSharedLocation = (): boolean => sharedLocation !== undefined;

/**
 * Calls `f`, and parses each stack trace as soon as it is captured. Use this when the graph will be cached: an unread
 * stack trace keeps the function and the `this` of every frame alive, and through them the arguments of the current
 * call.
 */
export function withEagerLocations<T>(f: () => T): T {
  const outer = positionByStack;
  positionByStack ??= new Map();
  try {
    return f();
  } finally {
    positionByStack = outer;
  }
}

/**
 * Calls `f`, whose ops may produce NaNs that the caller masks away. `findNaN` reports one only if it escapes the mask.
 */
export function expectingNaN<T>(f: () => T): T {
  const outer = isNaNExpected;
  isNaNExpected = true;
  try {
    return f();
  } finally {
    isNaNExpected = outer;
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

/**
 * Turns the engine's error for a full stack or memory into a `TracefuseError` at the user's line. Returns any other as
 * it is.
 */
export function translateEngineError(error: unknown): unknown {
  const coded = exhaustionError(error);
  if (!coded) return error;
  const position = userPosition((error as Error).stack ?? "") ?? callSite().position;
  return new TracefuseError(coded.code, coded.reason, position);
}

/**
 * Runs `action`. A `TracefuseError` that has no position is rethrown with `location`, or with the user's current line.
 */
export function locatingErrors<T>(action: () => T, location?: Location): T {
  try {
    return action();
  } catch (error) {
    if (!(error instanceof TracefuseError) || error.position) throw translateEngineError(error);
    return fail(error.code, error.reason, location);
  }
}
