import type { Signature } from "../../runtime/manifest.ts";
import type { Graph, OperationOptions, Value } from "../ir/graph.ts";
import type { OpKind } from "../ir/kinds.ts";
import { fail } from "../ir/location.ts";
import type { TensorType } from "../ir/types.ts";
import { newBuilder } from "../ops/index.ts";

/** Receives a function's parameters and ops as it is traced, and makes a graph of them. */
export interface TracingEngine {
  addParameter(type: TensorType, name?: string): Value;
  addOperation(kind: string, inputs: readonly Value[], options?: OperationOptions): Value[];
  finalize(results: readonly Value[], signature?: Signature): Graph;
}

export type TracingEngineFactory = (functionName: string) => TracingEngine;

/** The built-in engine. Its methods are bound, so that a wrapper may spread it. */
export function graphEngine(functionName: string): TracingEngine {
  const builder = newBuilder(functionName);
  return {
    addParameter: (type, name) => builder.addParameter(type, name),
    // A user's engine may pass any string. The builder rejects an unknown one.
    addOperation: (kind, inputs, options) => builder.addOperation(kind as OpKind, inputs, options),
    finalize: (results, signature) => builder.finalize(results, signature),
  };
}

const factories = new Map<string, TracingEngineFactory>([["graph", graphEngine]]);
let defaultEngine = "graph";
let generation = 0;

/** A counter that changes whenever cached traces become stale. */
export const tracingGeneration = (): number => generation;

/** Makes every `jit` trace its function again. */
export function invalidateTraces(): void {
  generation++;
}

function factoryOf(name: string): TracingEngineFactory {
  if (typeof name !== "string")
    fail("invalid-argument", `A tracing engine is named by a string, but got a value of type ${typeof name}.`);
  const known = [...factories.keys()].map((engine) => JSON.stringify(engine)).join(", ");
  return (
    factories.get(name) ?? fail("tracing-engine", `No tracing engine is named "${name}". The known ones are ${known}.`)
  );
}

/** Makes an engine available under `name`. Registering the same factory again does nothing. */
export function registerTracingEngineFactory(name: string, factory: TracingEngineFactory): void {
  if (typeof name !== "string" || typeof factory !== "function") {
    fail("invalid-argument", "registerTracingEngineFactory needs a name and a function.");
  }
  if ((factories.get(name) ?? factory) !== factory) {
    fail("tracing-engine", `Another factory is already registered as "${name}". Choose a different name.`);
  }
  factories.set(name, factory);
}

/** Chooses the engine that `jit`, `trace` and `compile` use. A change clears the caches of `jit`. */
export function setDefaultTracingEngine(name: string): void {
  factoryOf(name);
  if (name !== defaultEngine) generation++;
  defaultEngine = name;
}

/** A new engine of the kind registered as `engine`, for tracing one function. */
export function createTracingEngine(engine: string, functionName: string): TracingEngine {
  const created = factoryOf(engine)(functionName);
  const missing = (["addParameter", "addOperation", "finalize"] as const).find(
    (method) => typeof created?.[method] !== "function",
  );
  if (missing) fail("tracing-engine", `The factory of the tracing engine "${engine}" gave no ${missing} method.`);
  return created;
}

export const createDefaultEngine = (functionName: string): TracingEngine =>
  createTracingEngine(defaultEngine, functionName);
