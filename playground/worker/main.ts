// The worker that holds the compiler, and runs the edited source.

import { userPosition } from "../../compiler/ir/location.ts";
import { outputNames, signatureOf } from "../../compiler/ir/signature.ts";
import { type DumpStage, stageText } from "../../compiler/stages.ts";
import { type Tensor, TracefuseError, tree } from "../../library/index.ts";
import { type Failure, MODEL_FILE, type Report } from "../protocol.ts";
import { importer, isPristine, MEMBERS } from "./library.ts";
import { type Model, traceModel } from "./model.ts";
import { printingMethods, Scope } from "./scope.ts";
import { Script } from "./script.ts";
import { tableOf } from "./tables.ts";

// An endless loop that prints must not drown the page in messages.
const LOG_LIMIT = { lines: 200, length: 2000 };

const NO_RESULT = "The function returns no tensor, so there is nothing to compile. Is a return statement missing?";

const report = (message: Report): void => postMessage(message);

let scope: Scope | undefined;
let script: Script | undefined;
let logged = 0;

/** `value` much as a console would show it, with arrays and plain objects opened to some depth. */
function describe(value: unknown, depth = 3): string {
  const isPlain =
    typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
  if (!isPlain && !Array.isArray(value)) return String(value);
  if (depth === 0) return "…";
  if (Array.isArray(value)) return `[${value.map((item) => describe(item, depth - 1)).join(", ")}]`;
  const fields = Object.entries(value as object).map(([key, field]) => `${key}: ${describe(field, depth - 1)}`);
  return `{ ${fields.join(", ")} }`;
}

function log(...values: unknown[]): void {
  if (++logged > LOG_LIMIT.lines + 1) return;
  const text =
    logged > LOG_LIMIT.lines ? "Later lines are left out." : values.map((value) => describe(value)).join(" ");
  report({ kind: "log", text: (script?.locateAll(text) ?? text).slice(0, LOG_LIMIT.length) });
}

function failureOf(error: unknown): Failure {
  if (!(error instanceof Error)) return { code: "thrown", message: describe(error) };
  const { code, message, position }: Failure =
    error instanceof TracefuseError
      ? { code: error.code, message: error.reason, position: error.position }
      : { code: error.name, message: error.message, position: userPosition(error.stack ?? "") };
  return {
    code,
    message: script?.locateAll(message) ?? message,
    position: position?.file === MODEL_FILE ? (script?.locate(position) ?? position) : undefined,
  };
}

/** One stage may fail alone, as WGSL does for float64. */
function reportStage(stage: DumpStage, { graph, options }: Model): void {
  try {
    const text = stageText(graph, stage, options);
    report({ kind: "stage", stage, content: script?.locateAll(text) ?? text });
  } catch (error) {
    report({ kind: "stage", stage, content: failureOf(error) });
  }
}

async function reportResult({ graph, options, run }: Model): Promise<void> {
  const start = performance.now();
  const leaves = tree.leaves(run()) as Tensor[];
  if (leaves.length === 0) throw new TracefuseError("invalid-model", NO_RESULT);
  const tensors = await Promise.all(leaves.map((leaf) => leaf.toCpu()));
  const milliseconds = performance.now() - start;
  const tables = outputNames(signatureOf(graph)).map((name, i) => tableOf(name, tensors[i]));
  const target = leaves.some(({ device }) => device === "webgpu") ? "webgpu" : (options.target ?? "wasm");
  report({ kind: "result", tables, target, milliseconds });
}

const reportFailure = (error: unknown): void => report({ kind: "failure", failure: failureOf(error) });

async function runSource(source: string): Promise<void> {
  scope?.close();
  scope = new Scope(log);
  logged = 0;
  // If the constructor throws, its position must not go through the previous source's map.
  script = undefined;
  script = new Script(source, scope.globals);
  const model = traceModel(await script.run(importer));
  // These come before the call, which may never end.
  for (const stage of ["traced", "optimized", "kernels", "wgsl"] as const) reportStage(stage, model);
  await reportResult(model).catch(reportFailure);
  reportStage("wat", model);
}

Object.assign(console, printingMethods(log));
// These catch what a timer throws, and what an async function throws when nothing awaits it.
addEventListener("error", (event) => {
  event.preventDefault();
  reportFailure(event.error ?? event.message);
});
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  reportFailure(event.reason);
});
addEventListener("message", async ({ data }: MessageEvent<string>) => {
  report({ kind: "started" });
  await runSource(data).catch(reportFailure);
  // An unhandled rejection should come before `done`. Its task is queued when this one ends, so after a first timer.
  await new Promise((resolve) => setTimeout(() => setTimeout(resolve, 1)));
  report({ kind: "done", reusable: isPristine() });
});
report({ kind: "ready", members: MEMBERS });
