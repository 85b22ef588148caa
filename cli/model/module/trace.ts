import type { AnyFunction } from "../../../library/transforms/functions.ts";
import { traceWithConstants } from "../../constants/trace.ts";
import { refuse } from "../../report.ts";
import { ArgumentBuilder } from "../arguments.ts";
import type { ModelFunction } from "../index.ts";
import { checkDims, type ModelRequest, selectFunctions } from "../request.ts";
import { asModelError } from "./blame.ts";
import { checkResult } from "./check-result.ts";
import { importModel } from "./import.ts";
import { openProgram } from "./program.ts";
import { readDeclaration } from "./signatures.ts";

/** The `prototype` of a class is read-only. That of a function is so only if the function is frozen. */
const isClass = (f: object): boolean =>
  Object.getOwnPropertyDescriptor(f, "prototype")?.writable === false && !Object.isFrozen(f);

const isModelFunction = (value: unknown): value is AnyFunction => typeof value === "function" && !isClass(value);

/** What a default export is called: by the name of its function, unless that is missing or names another export. */
function defaultName(exports: Record<string, unknown>): string {
  const f = exports.default;
  if (!isModelFunction(f) || !/^[\p{L}_$][\p{L}\w$]*$/u.test(f.name)) return "default";
  return f.name in exports && exports[f.name] !== f ? "default" : f.name;
}

/** Runs a TypeScript or JavaScript module, and traces its exported functions on their declared types. */
export async function traceModule(file: string, request: ModelRequest): Promise<ModelFunction[]> {
  const source = openProgram(file);
  const { exports } = await importModel(file, source);

  const nameOf = (key: string): string => (key === "default" ? defaultName(exports) : key);
  const keys = Object.keys(exports).filter((key) => isModelFunction(exports[key]));
  const keyOf = new Map(keys.map((key) => [nameOf(key), key]));
  if (keyOf.size === 0) {
    const example = 'export function predict(x: Tensor<"float32", ["batch", 784]>) { … }';
    refuse("invalid-model", `${file} exports no function. A model looks like: ${example}`);
  }

  const builder = new ArgumentBuilder(request);
  const names = selectFunctions(file, [...keyOf.keys()], { ...request, names: request.names?.map(nameOf) });
  const calls = names.map((name) => {
    const key = keyOf.get(name) as string;
    const declaration = readDeclaration(source, key);
    return { name, f: exports[key] as AnyFunction, declaration, args: builder.build(name, declaration) };
  });
  builder.checkSpecsUsed(file);
  request.fixed.checkUsed(file);
  checkDims(file, builder.symbols, request);

  return calls.map(({ name, f, declaration, args }) => {
    try {
      const { variants, sizes } = traceWithConstants(f, name, args, request.dims);
      const graph = variants.usual;
      if (graph.results.length === 0) refuse("invalid-model", `${name} returns no tensor. Is a return missing?`);
      if (declaration.result) checkResult(graph, declaration.result, sizes);
      return { graph, variants, doc: declaration.doc };
    } catch (error) {
      throw asModelError(error, `Tracing ${name}`, declaration.position);
    }
  });
}
