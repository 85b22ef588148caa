import { fail } from "../../compiler/ir/location.ts";
import { describe, isPlainObject } from "../core/arguments.ts";
import { isTypedArray } from "../core/data.ts";
import type { CallSignature } from "./signatures.ts";

// `np.linspace(0, 1, 5, { dtype })` becomes `np.linspace(0, 1, { num: 5, dtype })` before the function sees it.

type OptionValue<Options, Name> = Name extends keyof Options
  ? Options[Name] | (undefined extends Options[Name] ? null : never)
  : undefined | null;

type Trailing<Options> = Record<never, never> extends Options ? [options?: Options] : [options: Options];

type AllByPosition<Options, Names extends unknown[]> = Options extends number | readonly unknown[] | null
  ? never
  : [...{ [I in keyof Names]: OptionValue<Options, Names[I]> }, ...Trailing<Omit<Options, Names[number] & string>>];

/** What follows the required arguments of a function: the first few of `Names` by position, and then the other `Options`. */
export type PositionalOptions<Options, Names extends unknown[]> = Names extends [...infer Fewer, unknown]
  ? PositionalOptions<Options, Fewer> | AllByPosition<Options, Names>
  : Trailing<Options>;

/**
 * Returns whether `args` come from using the function as a callback: `(element, index, array)` from `array.map`, or
 * `(total, element, index, array)` from `array.reduce`. The second form counts only for a function of two operands.
 * Otherwise `random.beta(key, 2, 1, [2, 2])` would match, since 2 happens to be element 1 of the shape.
 */
function isFromArrayMethod(args: readonly unknown[], required: number): boolean {
  if (args.length !== 3 && !(args.length === 4 && required === 2)) return false;
  const array = args.at(-1);
  const index = args.at(-2);
  if (typeof index !== "number" || !(Array.isArray(array) || isTypedArray(array))) return false;
  return index in array && Object.is(array[index], args.at(-3));
}

/** Returns `args` with the optional positional arguments moved into the options object. */
export function withNamedOptions(caller: string, { required, optional }: CallSignature, args: unknown[]): unknown[] {
  if (args.length <= required || isPlainObject(args[required])) return args;
  if (isFromArrayMethod(args, required)) {
    // In `xs.map(np.sum)`, the index must not be taken for an axis.
    if (args.length - 2 >= required) return args.slice(0, -2);
    fail(
      "invalid-argument",
      `${caller} was used as a callback, so it got an index and an array. Wrap it in an arrow function.`,
    );
  }
  let end = args.length;
  while (end > required && args[end - 1] === undefined) end--;
  const last = args[end - 1];
  const hasObject = end > required && isPlainObject(last);
  const options: Record<string, unknown> = hasObject ? { ...last } : {};
  for (let i = required; i < (hasObject ? end - 1 : end); i++) {
    const value = args[i];
    const name = optional[i - required];
    if (isPlainObject(value)) fail("invalid-option", `${caller} takes one object of options, as its last argument.`);
    // Like Python's None, null selects the default. The exception is `axis`, where it means all axes.
    if (value === undefined || (value === null && name !== "axis")) continue;
    if (name === undefined) {
      fail(
        "invalid-option",
        `${caller} takes only ${optional.join(", ")} by position, but also got ${describe(value)}. Give other options by name, in an object.`,
      );
    }
    if (options[name] !== undefined) fail("invalid-option", `${caller} got ${name} both by position and by name.`);
    options[name] = value;
  }
  const named = args.slice(0, required + 1);
  named[required] = options;
  return named;
}
