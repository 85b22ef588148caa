import { atOneCallSite, Spec, tensorOf, trace } from "./compiler.js";

// A program is a body: steps, each a call of the library on the values of earlier slots. A slot is a type, with its
// `shape` as it is traced and the `sizes` that it has in the run. One that has `data` is an input, or a constant.

/** A step that calls `f` on the tensors of `operands`. A number among them is passed as it is. */
export const use = (f, ...operands) => ({ operands, bodies: [], apply: (_, tensors) => f(...tensors) });

/**
 * A step with bodies of its own. `f` first gets `{ call, plainly }`: `call(body, ...tensors)` runs one, and `plainly`
 * asks for the same result without the step's transformation, such as by a loop in the place of `vmap`.
 */
export const nest = (bodies, f, ...operands) => ({ operands, bodies, apply: (run, tensors) => f(run, ...tensors) });

const isVariable = (slot) => typeof slot === "object" && !slot.constant;

/** The slots that `steps` and `results` read from outside. */
export function freeSlots({ parameters = [], steps, results = [] }) {
  const own = new Set([...parameters, ...steps.flatMap((step) => step.results ?? [])]);
  const read = [...steps.flatMap(({ operands, bodies }) => [...operands, ...bodies.flatMap(freeSlots)]), ...results];
  return [...new Set(read)].filter((slot) => isVariable(slot) && !own.has(slot));
}

const read = (values, slot) => (typeof slot !== "object" ? slot : (values.get(slot) ?? tensorOf(slot.data)));

/** The tensors that `step` gives, where `values` has those of the slots that it reads. */
export function runStep(step, values, plainly) {
  const call = (body, ...tensors) => runBody(body, tensors, plainly, values);
  const operands = step.operands.map((slot) => read(values, slot));
  // A weak result would promote in another way than the slot that stands for it.
  return [step.apply({ call, plainly }, operands)].flat().map((x) => x.astype(x.dtype));
}

export function runBody({ parameters, steps, results }, tensors, plainly, outer = new Map()) {
  const values = new Map([...outer, ...parameters.map((slot, i) => [slot, tensors[i]])]);
  for (const step of steps) {
    for (const [i, x] of runStep(step, values, plainly).entries()) values.set(step.results[i], x);
  }
  return results.map((slot) => read(values, slot));
}

/** The program of those `steps` that `results` need, and of those that are effects. */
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

/** The graph of `f`. Its ops share one source line, since taking a stack for each is half the cost of a trace. */
export const traceQuickly = (f, specs) => atOneCallSite(() => trace(f, specs));

/** The graph of `program`. The plain one has static sizes, and as few transformations as will give its results. */
export function graphOf(program, plainly = false) {
  const specs = program.parameters.map(({ dtype, shape, sizes }) => new Spec(dtype, plainly ? sizes : shape));
  const main = (...tensors) => runBody(program, tensors, plainly);
  return traceQuickly(main, specs);
}
