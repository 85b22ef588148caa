import { isHalf, isInexact } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { range } from "../../compiler/ir/types.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { checkChoice, checkFunction, checkList, checkOptions, describe } from "../core/arguments.ts";
import { markUsed } from "../core/bool-uses.ts";
import { currentTrace } from "../core/dispatch.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { flatten, unflattenLike } from "../core/trees.ts";
import { jvp, vjp } from "./autodiff.ts";
import {
  type CheckMode,
  type FlatFunction,
  type Tolerances,
  weightsLike,
  worstDisagreement,
} from "./finite-differences.ts";
import {
  type AnyFunction,
  argumentPaths,
  callSynchronously,
  flattenResult,
  functionName,
  resultPaths,
} from "./functions.ts";
import { isStaticLeaf } from "./tracing.ts";

export interface CheckGradsOptions {
  /** How many times to differentiate. The default is 2. */
  readonly order?: number;
  /** The modes to check: forward, reverse or, by default, both. Above the first order, every combination is checked. */
  readonly modes?: readonly ("fwd" | "rev")[];
  /** The step of the finite differences. The default is 1/512 in float32. */
  readonly eps?: number;
  /** The absolute tolerance. The default is 0.002 in float32. */
  readonly atol?: number;
  /** The relative tolerance. The default is 0.002 in float32. */
  readonly rtol?: number;
}

/** A function whose derivative is checked: the user's, or a derivative of it. */
interface Subject {
  readonly name: string;
  readonly call: FlatFunction;
  resultName(position: number): string;
}

const MODES: readonly CheckMode[] = ["fwd", "rev"];
const MODE_NAMES = { fwd: "forward", rev: "reverse" };

// In float32, a step of 2⁻⁹ has a truncation error of about 10⁻⁶ of the third derivative, and a rounding error of 10⁻⁴
// of the value.
const DEFAULTS = {
  half: { eps: 2 ** -4, atol: 5e-2, rtol: 5e-2 },
  single: { eps: 2 ** -9, atol: 2e-3, rtol: 2e-3 },
  double: { eps: 2 ** -16, atol: 1e-5, rtol: 1e-5 },
};

/** Returns the default tolerances for the least precise argument. */
function defaultsFor(point: readonly Tensor[]): Tolerances {
  if (point.some(({ dtype }) => isHalf(dtype))) return DEFAULTS.half;
  return point.every(({ dtype }) => dtype === "float64") ? DEFAULTS.double : DEFAULTS.single;
}

function checkNumber(option: string, value: unknown, expected: string, accepts: (value: number) => boolean): void {
  if (Number.isFinite(value) && accepts(value as number)) return;
  fail("invalid-option", `The option ${option} of checkGrads must be ${expected}, but got ${describe(value)}.`);
}

function checkSettings(options: CheckGradsOptions | undefined, defaults: Tolerances) {
  const given = checkOptions("checkGrads", options, ["order", "modes", "eps", "atol", "rtol"]);
  const { order = 2, modes = MODES, eps = defaults.eps, atol = defaults.atol, rtol = defaults.rtol } = given;
  checkNumber("order", order, "a positive whole number", (value) => Number.isInteger(value) && value > 0);
  checkNumber("eps", eps, "a positive number", (value) => value > 0);
  checkNumber("atol", atol, "a number that is not negative", (value) => value >= 0);
  checkNumber("rtol", rtol, "a number that is not negative", (value) => value >= 0);
  for (const mode of checkList("checkGrads", "modes", modes)) checkChoice("checkGrads", "modes", mode, MODES);
  if (modes.length === 0) fail("invalid-option", 'The modes of checkGrads must hold "fwd", "rev" or both.');
  return { order, modes, tolerances: { eps, atol, rtol } };
}

/** Formats the element of a tensor at offset `stored` of its data as `name[i, j]`. */
function elementName(name: string, { dtype, shape }: Tensor, stored: number): string {
  const offset = dtype === "complex64" ? stored >> 1 : stored;
  const index = shape.map((size, axis) => Math.floor(shape.slice(axis + 1).reduce((at, n) => at / n, offset)) % size);
  return index.length === 0 ? name : `${name}[${index.join(", ")}]`;
}

/** Returns the derivative of `subject` along one fixed direction, as a function of the point. */
function derivativeOf(subject: Subject, mode: CheckMode, point: readonly Tensor[], paths: readonly string[]): Subject {
  const { call } = subject;
  const name = `the ${MODE_NAMES[mode]} derivative of ${subject.name}`;
  if (mode === "fwd") {
    const tangents = point.map(weightsLike);
    return { name, call: (...xs) => jvp(call, xs, tangents)[1], resultName: subject.resultName };
  }
  const cotangents = call(...point).map(weightsLike);
  return { name, call: (...xs) => vjp(call, ...xs)[1](cotangents), resultName: (i) => `the gradient for ${paths[i]}` };
}

/** Compares the derivatives of `f` at `args` with central differences, and throws if they disagree. */
export function checkGrads(f: AnyFunction, args: readonly unknown[], options?: CheckGradsOptions): void {
  checkFunction("checkGrads", f);
  checkList("checkGrads", "arguments", args);
  if (currentTrace()) fail("traced-value", "checkGrads compares values, so call it outside every transformation.");

  const given: unknown[] = [];
  const structure = flatten(args, given);
  const leaves = given.map((leaf) =>
    isStaticLeaf(leaf) || typeof leaf === "function" ? undefined : toTensor("checkGrads", leaf as TensorLike),
  );
  const floatsAmong = (tensors: readonly (Tensor | undefined)[], where: string): number[] => {
    const floats = range(0, tensors.length).filter((i) => tensors[i] && isInexact(tensors[i].dtype));
    if (floats.length === 0) fail("not-differentiable", `checkGrads found no float tensor in ${where}.`);
    return floats;
  };
  const varied = floatsAmong(leaves, "the arguments");
  const point = varied.map((i) => leaves[i] as Tensor);
  const { order, modes, tolerances } = checkSettings(options, defaultsFor(point));
  const allPaths = argumentPaths(f, structure as Structure[]);
  const paths = varied.map((i) => allPaths[i]);

  let outputPaths: string[] = [];
  const call: FlatFunction = (...xs) => {
    const passed = given.map((leaf, i) => xs[varied.indexOf(i)] ?? leaves[i] ?? leaf);
    const [result, tensors] = flattenResult(
      functionName(f),
      callSynchronously(f, unflattenLike(args, structure, passed) as unknown[]),
    );
    const floats = floatsAmong(tensors, "the result");
    markUsed(tensors);
    outputPaths = resultPaths(result).filter((_, i) => floats.includes(i));
    return floats.map((i) => tensors[i]);
  };

  const check = ({ name, call, resultName }: Subject): void => {
    const worst = worstDisagreement(call, point, modes, tolerances);
    if (!worst) return;
    const { mode, input, element, output, derivative, difference } = worst;
    const of = output
      ? elementName(resultName(output.position), output.tensor, output.element)
      : "a weighted sum of the results";
    const format = (value: number): number => Number(value.toPrecision(5));
    fail(
      "wrong-derivative",
      `The ${MODE_NAMES[mode]} derivative of ${name} is worst at ${elementName(paths[input], point[input], element)}: ` +
        `for ${of} it is ${format(derivative)}, but central differences give ${format(difference)}. ` +
        "Look for a wrong rule or a stopGradient; near a kink or a pole, move the point or lower eps.",
    );
  };
  let subjects: Subject[] = [{ name: f.name || "the function", call, resultName: (i) => outputPaths[i] }];
  for (let level = 1; level <= order; level++) {
    if (level > 1) {
      subjects = subjects.flatMap((subject) => modes.map((mode) => derivativeOf(subject, mode, point, paths)));
    }
    subjects.forEach(check);
  }
}
