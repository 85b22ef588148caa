import { Spec, tensorOf, trace, withSharedLocation } from "./tracefuse.js";

// How a random program is represented.
//
//   body  `{ parameters, steps, results }`. A program is a body, and so is the inside of a loop or a transformation.
//   step  One call of the library. It reads the slots `operands`, and defines the slots `results`.
//   slot  An SSA value: `{ dtype, shape, sizes }`. `shape` may be symbolic, and `sizes` is the shape in the run. The slot
//         of an input or a constant also has `data`.

/** A step that calls `f` on the tensors of `operands`. A number among them is passed as it is. */
export const callStep = (f, ...operands) => ({ operands, bodies: [], apply: (_, tensors) => f(...tensors) });

/**
 * A step with bodies of its own. The first argument of `f` is `{ call, plainForm }`. `call(body, ...tensors)` runs a body.
 * `plainForm` asks for the same result without the step's transformation: for example, with a loop instead of `vmap`.
 */
export const regionStep = (bodies, f, ...operands) => ({
  operands,
  bodies,
  apply: (run, tensors) => f(run, ...tensors),
});

const isVariable = (slot) => typeof slot === "object" && !slot.constant;

/** The slots that `steps` and `results` read from outside. */
export function freeSlots({ parameters = [], steps, results = [] }) {
  const own = new Set([...parameters, ...steps.flatMap((step) => step.results ?? [])]);
  const read = [...steps.flatMap(({ operands, bodies }) => [...operands, ...bodies.flatMap(freeSlots)]), ...results];
  return [...new Set(read)].filter((slot) => isVariable(slot) && !own.has(slot));
}

const read = (values, slot) => (typeof slot !== "object" ? slot : (values.get(slot) ?? tensorOf(slot.data)));

/** Runs `step` and returns its results. `values` maps slots to their tensors. */
export function runStep(step, values, plainForm) {
  const call = (body, ...tensors) => runBody(body, tensors, plainForm, values);
  const operands = step.operands.map((slot) => read(values, slot));
  // A slot is never weakly typed, so the cast makes each result promote as its slot does.
  return [step.apply({ call, plainForm }, operands)].flat().map((x) => x.astype(x.dtype));
}

export function runBody({ parameters, steps, results }, tensors, plainForm, outer = new Map()) {
  const values = new Map([...outer, ...parameters.map((slot, i) => [slot, tensors[i]])]);
  for (const step of steps) {
    for (const [i, x] of runStep(step, values, plainForm).entries()) values.set(step.results[i], x);
  }
  return results.map((slot) => read(values, slot));
}

/** Makes a program of `steps`, without those that have no effect and that `results` do not depend on. */
export function programOf(steps, results) {
  const needed = new Set(results);
  const live = steps.toReversed().filter((step) => {
    if (!step.effect && !step.results.some((slot) => needed.has(slot))) return false;
    for (const slot of freeSlots({ steps: [step] })) needed.add(slot);
    return true;
  });
  const body = { steps: live.reverse(), results };
  return { ...body, parameters: freeSlots(body) };
}

/** Traces `f` with one source location for all ops, since capturing a stack for each is half the cost of a trace. */
export const traceWithoutLocations = (f, specs) => withSharedLocation(() => trace(f, specs));

/** Traces `program`. Its plain form has static sizes, and avoids transformations and loops wherever it can. */
export function graphOf(program, plainForm = false) {
  const specs = program.parameters.map(({ dtype, shape, sizes }) => new Spec(dtype, plainForm ? sizes : shape));
  const main = (...tensors) => runBody(program, tensors, plainForm);
  return traceWithoutLocations(main, specs);
}

export const inputsOf = ({ parameters }) => parameters.map(({ data }) => data);

/** `program` as a case for `run.js`. */
export const caseOf = (program, plainForm) => ({
  graph: graphOf(program, plainForm),
  inputs: inputsOf(program),
  names: program.names,
});
