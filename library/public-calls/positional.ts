import { fail } from "../../compiler/ir/location.ts";
import { describe, isPlainObject } from "../core/arguments.ts";
import { isTypedArray } from "../core/data.ts";
import type { Signature } from "./signatures.ts";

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

/** Whether `args` end in `element, index, array`, as those from `array.map` and `array.reduce` do. */
function isFromArrayMethod(args: readonly unknown[]): boolean {
  const [element, index, array] = args.slice(-3);
  if (!(Array.isArray(array) || isTypedArray(array)) || typeof index !== "number") return false;
  return index in array && Object.is(array[index], element);
}

/** `args`, with the optional arguments that are given by position moved into the object of options. */
export function withNamedOptions(caller: string, { required, optional }: Signature, args: unknown[]): unknown[] {
  if (args.length <= required || isPlainObject(args[required])) return args;
  if (isFromArrayMethod(args)) {
    // In `xs.map(np.sum)` the index is no axis.
    if (args.length - 2 >= required) return args.slice(0, -2);
    fail(
      "invalid-argument",
      `${caller} was used as a callback, so it got an index and an array. Wrap it in an arrow function.`,
    );
  }
  const values = args.slice(required);
  while (values.length > 0 && values.at(-1) === undefined) values.pop();
  const options = isPlainObject(values.at(-1)) ? { ...(values.pop() as Record<string, unknown>) } : {};
  for (const [i, value] of values.entries()) {
    const name = optional[i];
    if (isPlainObject(value)) fail("invalid-option", `${caller} takes one object of options, as its last argument.`);
    // As with Python's None, null leaves the default, but for an axis it means all of them.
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
  return [...args.slice(0, required), options];
}
