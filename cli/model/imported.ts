import type { ImportedModel, ModelPort } from "../../formats/imported/model.ts";
import { needsSeed } from "../../library/transforms/model-seeds.ts";
import { SEED_INPUT } from "../../runtime/seed.ts";
import { traceWithConstants } from "../constants/trace.ts";
import { asUsageError, refuse } from "../report.ts";
import { ArgumentBuilder } from "./arguments.ts";
import type { DeclaredType } from "./declaration.ts";
import type { ModelFunction } from "./index.ts";
import type { Loader } from "./loaders.ts";
import { checkDims, type ModelRequest } from "./request.ts";

const METHOD = "run";

async function read(file: string, load: Loader, { names = [], outputs }: ModelRequest) {
  if (new Set(names).size > 1) refuse("usage", `An artefact holds one signature of ${file}. Give --function once.`);
  try {
    return await load(file, { signature: names[0] === METHOD ? undefined : names[0], outputs });
  } catch (error) {
    throw asUsageError(error);
  }
}

function declared(
  file: string,
  { name, dtype, shape }: ModelPort,
  { specs, examples, fixed }: ModelRequest,
): DeclaredType {
  if (!shape && !specs.has(name) && !examples?.has(name) && !fixed.paths.includes(name)) {
    const advice = `Give it with --spec '${name}=${dtype}[batch,784]'.`;
    refuse("missing-annotation", `${file} does not say what shape its input ${name} has. ${advice}`);
  }
  return { kind: "tensor", dtype, shape, text: dtype, position: undefined };
}

/** The inputs of the model, and its optional seed if it needs one or the command line names that. */
function portsOf({ inputs, call }: ImportedModel, { specs, examples, fixed }: ModelRequest): readonly ModelPort[] {
  const isNamed = specs.has(SEED_INPUT) || examples?.has(SEED_INPUT) || fixed.paths.includes(SEED_INPUT);
  if (!(isNamed || needsSeed(call)) || inputs.some(({ name }) => name === SEED_INPUT)) return inputs;
  return [...inputs, { name: SEED_INPUT, dtype: "int32", shape: [] }];
}

/** Traces a model from another framework as one function, `run({ name: input })`. */
export async function traceImported(file: string, load: Loader, request: ModelRequest): Promise<ModelFunction> {
  const model = await read(file, load, request);
  const builder = new ArgumentBuilder(request);
  const parameters = portsOf(model, request).map((port) => ({
    name: port.name,
    type: declared(file, port, request),
  }));
  const inputs = Object.fromEntries(builder.build(METHOD, { parameters }));
  builder.checkSpecsUsed(file);
  request.fixed.checkUsed(file);
  checkDims(file, builder.symbols, request);
  // The parameter has an empty name, so flags and messages say `x`, and not `inputs.x`.
  const { variants } = traceWithConstants(model.call, METHOD, new Map([["", inputs]]), request.dims);
  return { graph: variants.usual, variants };
}
