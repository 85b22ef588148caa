import { readFileSync } from "node:fs";
import { tensorFrom } from "./tensors.js";

/** Results recorded from JAX and optax by the script beside the file. */
export const recorded = JSON.parse(readFileSync(new URL("../fixtures/jax/cases.json", import.meta.url), "utf8"));

const decode = (value) => (value?.data ? tensorFrom(value) : value);

/** Calls the function that a case names, with `leading` before its arguments. */
export function callRecorded(namespace, { fn, args, options }, ...leading) {
  const settings = Object.entries(options).map(([name, value]) => [name, decode(value)]);
  return namespace[fn](...leading, ...args.map(decode), ...(settings.length > 0 ? [Object.fromEntries(settings)] : []));
}
