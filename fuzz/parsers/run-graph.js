import { compile, np, spec, trace } from "tracefuse";
import { substituteDim } from "../../dist/compiler/ir/dim.js";
import { NUMBER_DTYPE } from "../../dist/compiler/ir/dtype.js";
import { stageText } from "../../dist/compiler/stages.js";
import { makeExecutable } from "../../dist/library/execution/executable.js";
import { checkLength, unlessRefused } from "./oracle.js";

// What a parser accepts must also compile and run, or be refused with a coded error.

/** The value of every named size. */
const SIZE = 4;
/** A graph may well ask for more than this, so it is no fault. It is only not run. */
const MAX_ELEMENTS = 100_000;
/** Nor is a loop without end a fault. */
const TIMEOUT_MS = 100;

const shapeOf = ({ shape }) => shape.map((size) => substituteDim(size, () => SIZE));
const countOf = (shape) => shape.reduce((product, size) => product * Math.max(size, 1), 1);

const isSmall = ({ parameters, operations }) =>
  [...parameters, ...operations.flatMap(({ results }) => results)].every(
    ({ type }) => countOf(shapeOf(type)) <= MAX_ELEMENTS,
  ) && operations.every(({ regions }) => regions.every(isSmall));

function exampleOf(type) {
  if (type.dtype === NUMBER_DTYPE) return 2;
  const shape = shapeOf(type);
  const length = shape.includes(0) ? 0 : countOf(shape);
  return np
    .array(
      Int32Array.from({ length }, (_, i) => (i * 5 + 1) % 3),
      { shape },
    )
    .astype(type.dtype);
}

function runOn(target, graph) {
  const results = makeExecutable(graph, { target, timeout: TIMEOUT_MS })(
    graph.parameters.map(({ type }) => exampleOf(type)),
  );
  for (const result of results) checkLength({ dtype: result.dtype, shape: result.shape, data: result.data() });
}

/** Runs `graph` on the interpreter and on wasm, and makes its shaders and its artefact. */
export async function runGraph(graph) {
  if (!isSmall(graph)) return;
  for (const target of ["interpreter", "wasm"]) await unlessRefused(() => runOn(target, graph));
  await unlessRefused(() => stageText(graph, "wgsl", {}));
  await unlessRefused(() => compile(graph));
}

/** Traces an imported model, and runs it on the interpreter: compiling is left to the fuzzing of IR text. */
export async function runModel({ inputs, call }) {
  const specs = Object.fromEntries(inputs.map(({ name, dtype, shape = ["n", "m"] }) => [name, spec(dtype, shape)]));
  const graph = trace((given) => call(given), [specs]);
  if (isSmall(graph)) await unlessRefused(() => runOn("interpreter", graph));
}
