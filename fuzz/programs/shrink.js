import { Rng } from "../random.js";
import { outcomeOf } from "./compare.js";
import { randomData } from "./data.js";
import { programOf } from "./program.js";
import {
  bindsSizes,
  Emitter,
  evaluate,
  Graph,
  inline,
  newBuilder,
  PRIMITIVES,
  specialize,
  walkAndRelease,
  withoutDeadCode,
} from "./tracefuse.js";

const MAX_ATTEMPTS = 600;

/** Greedy shrinking: moves to the first of `smaller(best)` that still `fails`, until none does. */
async function minimize(first, smaller, fails) {
  let best = first;
  let tries = 0;
  for (let progress = true; progress; ) {
    progress = false;
    for await (const candidate of smaller(best)) {
      if (++tries > MAX_ATTEMPTS) return best;
      // A candidate may be no valid program at all.
      progress = await fails(candidate).catch(() => false);
      if (progress) {
        best = candidate;
        break;
      }
    }
  }
  return best;
}

function* smallerPrograms({ steps, results, names }) {
  const withSteps = (kept, wanted) => ({ ...programOf(kept, wanted), names });
  for (const [i, step] of steps.entries()) {
    if (i === steps.length - 1 && results.length === 1) break;
    for (const slot of step.results) yield withSteps(steps.slice(0, i + 1), [slot]);
  }
  for (const step of steps.slice(0, -1)) {
    for (const slot of step.results) slot.data ??= randomData(new Rng(0), slot.dtype, slot.sizes);
    yield withSteps(
      steps.filter((other) => other !== step),
      results,
    );
  }
}

/** Shrinks `program` to one result, and replaces as many steps as possible by inputs. */
export const shrinkProgram = (program, fails) => minimize(program, smallerPrograms, fails);

/** Interprets a case and returns the data of each value, up to the first failed check. */
async function valuesOf({ graph, inputs, names }) {
  const fixed = specialize(graph, names);
  const data = new Map(graph.parameters.map((parameter, i) => [parameter, inputs[i]]));
  const operations = graph.operations.values();
  const record = (op, operands) => {
    const results = evaluate(
      op,
      operands,
      op.results.map(({ type }) => type),
    );
    for (const [i, value] of operations.next().value.results.entries()) data.set(value, results[i]);
    return results;
  };
  await outcomeOf(() => walkAndRelease(fixed, inputs, record));
  return data;
}

/** A case made of the `operations` that `results` need. Other values become parameters, and the op `opened` is inlined. */
function subgraphCase({ graph, names }, data, operations, results, opened) {
  const live = withoutDeadCode(new Graph({ ...graph, operations, results })).operations;
  const b = new Emitter(newBuilder(graph.name));
  const copies = new Map();
  const inputs = [];
  const copyOf = (value) => {
    if (!copies.has(value))
      copies.set(value, b.builder.addParameter(value.type, `x${inputs.push(data.get(value)) - 1}`));
    return copies.get(value);
  };
  for (const op of live) {
    const operands = op.inputs.map(copyOf);
    const made = op === opened ? inline(b, op.regions[0], operands) : b.clone(op, operands);
    for (const [i, value] of op.results.entries()) copies.set(value, made[i]);
  }
  return { graph: b.builder.finalize(results.map(copyOf)), inputs, names };
}

async function* smallerCases(given) {
  const { graph, names } = given;
  const { operations, results } = graph;
  if (names.size > 0) yield { ...given, graph: specialize(graph, names), names: new Map() };
  // A value whose size depends on data cannot become a parameter.
  if (bindsSizes(graph)) return;
  const data = await valuesOf(given);
  const attempt = function* (...parts) {
    try {
      const made = subgraphCase(given, data, ...parts);
      // A symbolic size cannot be inferred from a parameter whose size is an expression, such as n + 1.
      const plain = ({ type }) => type.shape.every((size) => /^\w+$/.test(String(size)));
      if (made.graph.parameters.every(plain) && made.inputs.every(Boolean)) yield made;
    } catch {}
  };
  if (results.length > 1)
    for (const result of results)
      yield* attempt(
        operations,
        results.filter((other) => other !== result),
      );
  for (const [i, op] of operations.slice(0, -1).entries()) {
    if (op.inputs.length > 0) yield* attempt(operations.slice(0, i + 1), op.results);
  }
  for (const op of operations.toReversed()) {
    if (PRIMITIVES.get(op.kind).effect || op.inputs.length > 0)
      yield* attempt(
        operations.filter((other) => other !== op),
        results,
      );
    if (["composite", "checkpoint", "custom_derivative"].includes(op.kind)) yield* attempt(operations, results, op);
  }
}

/** Shrinks a case to static sizes and few results, and replaces as many ops as possible by parameters. */
export const shrinkCase = (given, fails) => minimize(given, smallerCases, fails);
