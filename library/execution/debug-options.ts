import { DEBUG_OPTION_NAMES, type DebugOptions } from "../../compiler/options.ts";
import { checkFlag, checkOptions } from "../core/arguments.ts";

/** Checks the option `debug` of the function `caller`. `more` lists further flags that it accepts. */
export function checkDebugOptions<T extends DebugOptions>(
  caller: string,
  debug: T | undefined,
  more: readonly (keyof T & string)[] = [],
): Partial<T> {
  const flags = checkOptions(`The option debug of ${caller}`, debug, [...DEBUG_OPTION_NAMES, ...more]);
  for (const [name, flag] of Object.entries(flags)) if (flag !== undefined) checkFlag(caller, `debug.${name}`, flag);
  return flags;
}
