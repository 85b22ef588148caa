import { Opaque } from "../../compiler/ir/attributes.ts";
import { isInexact } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { TransposeRule } from "../../compiler/ops/primitives/custom/linear.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { checkFunction, checkOptions, describe, type NoOptions } from "../core/arguments.ts";
import { currentContext } from "../core/dispatch.ts";
import type { Tensor } from "../core/tensor.ts";
import { Trace } from "../core/trace.ts";
import { leavesLike, unflatten } from "../core/trees.ts";
import { customCall, type FlatJvpRule, type RuleSite } from "./custom-call.ts";
import { type AnyFunction, callSynchronously } from "./functions.ts";
import type { Transformed } from "./jit.ts";
import { wraps } from "./parameter-names.ts";
import { checkTangents, toTensorOfType, zerosOf } from "./tangents.ts";

const nameOf = (f: AnyFunction): string => f.name || "the function";

function checkPair(what: string, expected: string, value: unknown): unknown[] {
  if (Array.isArray(value) && value.length === 2) return value;
  return fail("tree-mismatch", `${what} must give ${expected}, but gave ${describe(value)}.`);
}

/** Checks the result that a rule returned against the function's own, and returns its leaves. */
function resultLeaves(from: string, { result, outputs }: RuleSite, value: unknown): Tensor[] {
  const what = `The result from ${from}`;
  return leavesLike(result, value, what).map((leaf, i) => toTensorOfType(what, leaf, outputs[i]));
}

/** Adapts a user's rule, from `(primals, tangents)` to `[result, tangent]`, to the form that `customCall` takes. */
export function forwardRule(rule: AnyFunction): FlatJvpRule {
  return (site) => {
    const { name, args, primals, tangents, structure, positions } = site;
    const from = `the customJvp rule of ${name}`;
    const seeds = positions.map((i) => (i === undefined ? null : (tangents[i] ?? zerosOf(primals[i].type))));
    const given = callSynchronously(rule, [args, unflatten(structure, seeds)]);
    const [value, tangent] = checkPair(`The customJvp rule of ${name}`, "[result, tangent]", given);
    const outputs = resultLeaves(from, site, value);
    const outputTangents = checkTangents(`The tangent from ${from}`, site.result, tangent, site.outputs);
    return [...outputs, ...outputTangents.filter((output) => output !== undefined)];
  };
}

/**
 * Wraps `f` with a custom forward-mode `rule`. The tangent that the rule returns must be linear in the tangents that it
 * receives.
 */
export function customJvp<F extends AnyFunction>(
  f: F,
  rule: (primals: Parameters<F>, tangents: Parameters<F>) => readonly [result: unknown, tangent: unknown],
  options?: NoOptions,
): Transformed<F, ReturnType<F>> {
  checkFunction("customJvp", f);
  checkFunction("The rule of customJvp", rule);
  checkOptions("customJvp", options, []);
  const differentiate = forwardRule(rule);
  return wraps(f, (...args: unknown[]) => customCall(nameOf(f), f, differentiate, args)) as never;
}

/** The forward and backward functions of a custom reverse-mode rule. */
export interface VjpRules<F extends AnyFunction, Residuals> {
  /** Returns the result of the function, and the residuals: whatever `bwd` needs. */
  fwd(...args: Parameters<F>): readonly [result: unknown, residuals: Residuals];
  /** Returns a cotangent for each argument. `null` stands for zeros. */
  bwd(residuals: Residuals, cotangent: ReturnType<F>): readonly unknown[];
}

/** Returns `structure` without the parts where `tree` has `null`. */
function withoutNulls(structure: Structure, tree: unknown): Structure {
  if (tree === null) return null;
  if (typeof structure !== "object" || structure === null || typeof tree !== "object") return structure;
  const node = tree as Record<string, unknown>;
  if (Array.isArray(structure)) return structure.map((child, i) => withoutNulls(child, node[i]));
  return Object.fromEntries(Object.entries(structure).map(([key, child]) => [key, withoutNulls(child, node[key])]));
}

/** Checks what `bwd` returned. Returns a cotangent, or undefined for zeros, for each primal that holds floats. */
function argumentCotangents(site: RuleSite, given: unknown): (Tensor | undefined)[] {
  const { name, args, structure, positions, primals, tangents } = site;
  if (!Array.isArray(given) || given.length !== args.length) {
    const expected = `an array of ${args.length}, with a cotangent or null for each argument`;
    fail("tree-mismatch", `The bwd of ${name} must give ${expected}, but gave ${describe(given)}.`);
  }
  const what = `The cotangents from the bwd of ${name}`;
  const leaves = leavesLike(withoutNulls(structure, given), given, what);
  return positions.flatMap((position, i) => {
    if (position === undefined || !tangents[position]) return [];
    return [leaves[i] === undefined ? undefined : toTensorOfType(what, leaves[i], primals[position].type)];
  });
}

/**
 * Expresses a reverse rule as a JVP rule. The output tangents come from a `custom_linear` op, which cannot be evaluated,
 * only transposed. Its transpose is the traced `bwd`.
 */
function reverseRule(fwd: AnyFunction, bwd: AnyFunction): FlatJvpRule {
  return (site) => {
    const { name } = site;
    const returned = callSynchronously(fwd, site.args);
    const [value, residuals] = checkPair(`The fwd of ${name}`, "[result, residuals]", returned);
    const outputs = resultLeaves(`the fwd of ${name}`, site, value);

    // `bwd` closes over the residuals, so they may hold anything, and only the tensors that it uses are kept.
    const trace = new Trace("rule", name);
    const seeds = site.outputs.map((type) => (isInexact(type.dtype) ? trace.parameter(type) : undefined));
    let parts: (Tensor | undefined)[] = [];
    const graph = trace.record(() => {
      const cotangents = seeds.map((seed, i) => seed ?? zerosOf(site.outputs[i]));
      parts = argumentCotangents(site, callSynchronously(bwd, [residuals, unflatten(site.result, cotangents)]));
      return { results: parts.filter((part) => part !== undefined) };
    });
    const floats = site.outputs.filter(({ dtype }) => isInexact(dtype));
    const pullback = { graph, takes: floats.map(() => true), gives: parts.map(Boolean) };
    const attributes = {
      name,
      residuals: trace.captures.length,
      dtypes: floats.map(({ dtype }) => dtype),
      shapes: floats.map(({ shape }) => shape),
      rule: new Opaque<TransposeRule>(() => pullback),
    };
    const operands = [...trace.captures, ...site.tangents.filter((tangent) => tangent !== undefined)];
    return [...outputs, ...currentContext().apply("custom_linear", operands, { attributes })];
  };
}

/** Wraps `f` with a custom reverse-mode rule. The result cannot be differentiated in forward mode. */
export function customVjp<F extends AnyFunction, Residuals>(
  f: F,
  rules: VjpRules<F, Residuals>,
): Transformed<F, ReturnType<F>> {
  checkFunction("customVjp", f);
  const { fwd, bwd } = checkOptions("customVjp", rules, ["fwd", "bwd"]) as VjpRules<F, Residuals>;
  checkFunction("The fwd of customVjp", fwd);
  checkFunction("The bwd of customVjp", bwd);
  const differentiate = reverseRule(fwd, bwd);
  return wraps(f, (...args: unknown[]) => customCall(nameOf(f), f, differentiate, args)) as never;
}
