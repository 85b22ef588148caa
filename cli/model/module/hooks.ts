import { existsSync, readFileSync } from "node:fs";
import type { InitializeHook, LoadHook, ResolveHook } from "node:module";
import { fileURLToPath } from "node:url";
import type { MessagePort } from "node:worker_threads";
import { TracefuseError } from "../../../runtime/errors.ts";
import { recordAccess, recordFiles } from "../../watch/recorder.ts";

// Node's module hooks for a model and what it imports. They run on a thread of their own.

/** JavaScript by the URL of its TypeScript. It is made beforehand, to spare this thread a second load of ts-morph. */
export type Transpiled = ReadonlyMap<string, string>;

interface HookData {
  readonly transpiled: Transpiled;
  readonly isRecording: boolean;
  /** Takes the path of each module that is loaded. */
  readonly loaded: MessagePort;
}

let transpiled: Transpiled = new Map();
let loaded: MessagePort;

export const initialize: InitializeHook<HookData> = (data) => {
  transpiled = data.transpiled;
  loaded = data.loaded;
  if (data.isRecording) recordFiles();
};

const isTypeScript = (url: string): boolean => url.startsWith("file:") && /\.m?ts$/.test(new URL(url).pathname);

/** What TypeScript lets a relative import mean, in the order in which it tries them. */
function candidates(specifier: string): string[] {
  if (/\.m?js$/.test(specifier)) return [specifier.replace(/js$/, "ts"), specifier];
  return [".ts", ".js", "/index.ts", "/index.js"].map((ending) => specifier + ending);
}

export const resolve: ResolveHook = async (specifier, context, next) => {
  // The model must record into this process's trace, whichever copy of the package is installed beside it, if any.
  if (/^tracefuse(?:\/|$)/.test(specifier)) return next(specifier, { ...context, parentURL: import.meta.url });
  const { parentURL = "" } = context;
  const isOwn = /^\.\.?(?:\/|$)/.test(specifier) && isTypeScript(parentURL);
  const meant = isOwn ? candidates(specifier).find((path) => existsSync(new URL(path, parentURL))) : undefined;
  try {
    return await next(meant ?? specifier, context);
  } catch (error) {
    if (specifier.startsWith(".") && parentURL.startsWith("file:")) {
      recordAccess("probed", fileURLToPath(new URL(specifier, parentURL)));
    }
    throw Object.assign(error as Error, { specifier, parentURL });
  }
};

function jsonModule(file: string, text: string): string {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new TracefuseError("syntax-error", `${file} is not valid JSON: ${(error as Error).message}.`);
  }
  return `export default JSON.parse(${JSON.stringify(text)});`;
}

export const load: LoadHook = async (url, context, next) => {
  const asModule = (source: string) => ({ format: "module" as const, source, shortCircuit: true });
  const read = (): string => new TextDecoder().decode(readFileSync(new URL(url)));
  if (url.startsWith("file:")) {
    recordAccess("read", fileURLToPath(url));
    loaded.postMessage(fileURLToPath(url));
  }
  if (isTypeScript(url)) {
    return asModule(transpiled.get(url) ?? (await import("./syntax.ts")).transpile(fileURLToPath(url), read()));
  }
  if (!url.startsWith("file:") || url.includes("/node_modules/")) return next(url, context);
  // A model is an ES module whatever its package.json says, and bundlers have taught people to import JSON plainly.
  if (url.endsWith(".js") && context.format !== "module" && /^\s*(?:import|export)\b(?!\s*\()/m.test(read())) {
    return asModule(read());
  }
  if (url.endsWith(".json") && !context.importAttributes?.type) return asModule(jsonModule(fileURLToPath(url), read()));
  return next(url, context);
};
