import { Opaque } from "../../compiler/ir/attributes.ts";
import { isInexact } from "../../compiler/ir/dtype.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { fail, locatingErrors } from "../../compiler/ir/location.ts";
import type { TensorType } from "../../compiler/ir/types.ts";
import type { JvpRule } from "../../compiler/ops/primitives/custom/derivative.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { type Author, currentAuthor, runAs } from "../core/caller.ts";
import { currentContext, currentTrace } from "../core/dispatch.ts";
import { toTensor } from "../core/operands.ts";
import { isRecording, withoutTapes } from "../core/tape-recording.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { Trace } from "../core/trace.ts";
import { flatten, unflatten, unflattenLike } from "../core/trees.ts";
import { type AnyFunction, callSynchronously, flattenResult } from "./functions.ts";

// Traces a call of a function that has a custom derivative. `customJvp`, `customVjp` and the library's own rules share
// this.

/** What a rule receives when it is traced. */
export interface RuleSite {
  readonly name: string;
  /** The arguments, with their tensors replaced by `primals`. */
  readonly args: unknown[];
  readonly primals: readonly Tensor[];
  /** A tangent for each primal that holds floats. */
  readonly tangents: readonly (Tensor | undefined)[];
  /** How the arguments nest. Leaf `i` is the primal at `positions[i]`, or static if there is none. */
  readonly structure: Structure;
  readonly positions: readonly (number | undefined)[];
  readonly result: Structure;
  readonly outputs: readonly TensorType[];
}

/** A JVP rule on flat tensors. It returns the leaves of the result, and then the tangents of those that hold floats. */
export type FlatJvpRule = (site: RuleSite) => Tensor[];

interface TracedRule {
  readonly graph: Graph;
  readonly captures: readonly Tensor[];
}

// A rule is traced along with its call, to find what it closes over. That would never end for a rule that calls itself
// or creates a new custom function each time. So from this depth on, a rule is traced only when it is needed.
const MAX_DEPTH = 2;

/** The rules being traced, outermost first, each with what it is known to close over. */
const enclosing: { readonly rule: FlatJvpRule; readonly closure: readonly Tensor[] }[] = [];

const isStatic = (leaf: unknown): boolean => ["boolean", "string", "function"].includes(typeof leaf);

/** Traces a rule now. An error is deferred until the rule is used, since the call may never be differentiated. */
function traceNow(trace: (closure: readonly Tensor[]) => TracedRule, closure: readonly Tensor[]) {
  try {
    const first = trace(closure);
    // Custom calls inside the rule must receive all that it closes over, which is known only now. So trace it again.
    const traced = first.captures.length > closure.length ? trace(first.captures) : first;
    return { closure: traced.captures, rule: () => traced };
  } catch (error) {
    const rule = (): never => {
      throw error;
    };
    return { closure, rule };
  }
}

/** Traces a rule on first use. By then, the only outer values that it can reach are those in `closure`. */
function traceLater(name: string, trace: (closure: readonly Tensor[]) => TracedRule, closure: readonly Tensor[]) {
  let traced: TracedRule | undefined;
  const rule = (): TracedRule => {
    traced ??= withoutTapes(() => trace(closure));
    if (traced.captures.length === closure.length) return traced;
    const advice = "Pass that value as an argument.";
    return fail("leaked-tracer", `The rule of ${name} closes over a value that it cannot reach from here. ${advice}`);
  };
  return { closure, rule };
}

/** A call whose function has been traced. `types` are those of its tensor arguments. */
interface TracedCall extends Omit<RuleSite, "args" | "primals" | "tangents"> {
  readonly types: readonly TensorType[];
  /** Returns the call's arguments, with `tensors` in place of its own. */
  argumentsOf(tensors: readonly Tensor[]): unknown[];
}

function traceRule(rule: FlatJvpRule, author: Author, call: TracedCall, closure: readonly Tensor[]): TracedRule {
  const { types, argumentsOf, ...common } = call;
  const trace = new Trace("rule", call.name);
  const primals = types.map((type) => trace.parameter(type));
  const tangents = types.map((type) => (isInexact(type.dtype) ? trace.parameter(type) : undefined));
  const site = { ...common, args: argumentsOf(primals), primals, tangents };
  enclosing.push({ rule, closure });
  try {
    const graph = trace.closingOver(closure, () => trace.record(() => ({ results: runAs(author, () => rule(site)) })));
    return { graph, captures: trace.captures };
  } finally {
    enclosing.pop();
  }
}

/** Traces `rule` now if it can, and otherwise on first use. `captures` is what the function itself closes over. */
function scheduleRule(rule: FlatJvpRule, call: TracedCall, captures: readonly Tensor[], closed: boolean) {
  // The rule may be traced much later, while other code is running.
  const author = currentAuthor();
  const trace = (closure: readonly Tensor[]): TracedRule => traceRule(rule, author, call, closure);
  const canTraceNow = !closed && enclosing.length < MAX_DEPTH && !enclosing.some((outer) => outer.rule === rule);
  if (canTraceNow) return traceNow(trace, captures);
  const reachable = new Set([...captures, ...enclosing.flatMap(({ closure }) => closure)]);
  return traceLater(call.name, trace, [...reachable]);
}

/**
 * Records `f(...args)` as one op that `rule` differentiates. Set `closed` if the rule uses no outer value, so that
 * tracing it can wait.
 */
export function customCall(
  name: string,
  f: AnyFunction,
  rule: FlatJvpRule,
  args: readonly unknown[],
  closed = false,
): unknown {
  const leaves: unknown[] = [];
  const structure = flatten(args, leaves);
  const actuals: Tensor[] = [];
  const positions = leaves.map((leaf) =>
    isStatic(leaf) ? undefined : actuals.push(toTensor(name, leaf as TensorLike)) - 1,
  );
  const argumentsOf = (tensors: readonly Tensor[]): unknown[] => {
    const filled = positions.map((position, i) => (position === undefined ? leaves[i] : tensors[position]));
    return unflattenLike(args, structure, filled) as unknown[];
  };
  let result: Structure = null;
  const run = (tensors: readonly Tensor[]): Tensor[] => {
    const [nesting, outputs] = flattenResult(name, callSynchronously(f, argumentsOf(tensors)));
    result = nesting;
    return outputs;
  };
  if (!currentTrace() && !isRecording()) {
    const outputs = locatingErrors(() => run(actuals));
    return unflatten(result, outputs);
  }

  const body = new Trace("region", name);
  const region = body.record(() => ({ results: run(actuals.map((actual) => body.parameterFor(actual))) }));
  const outputs = region.results.map((value) => value.type);
  const types = actuals.map((actual) => actual.type);

  const call = { name, types, argumentsOf, structure, positions, result, outputs };
  const traced = scheduleRule(rule, call, body.captures, closed);
  const attributes = { name, arguments: actuals.length, rule: new Opaque<JvpRule>(traced.rule) };
  const inputs = [...actuals, ...traced.closure];
  return unflatten(result, currentContext().apply("custom_derivative", inputs, { attributes, regions: [region] }));
}
