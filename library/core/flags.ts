import { dataOf, type Tensor } from "./tensor.ts";

// A flag is a bool argument of one element, such as `use_cache_branch` of a merged decoder. Where the shapes of a model's
// results depend on one, the trace reads its value, and the other value gets a trace of its own.

const readers = new WeakMap<Tensor, () => boolean | undefined>();

const isFlag = ({ type }: Tensor): boolean => type.dtype === "bool" && type.shape.every((size) => size === 1);

/** If `parameter` is a flag, registers `read` as the way for `readFlag` to get its value. */
export function registerFlag(parameter: Tensor, read: () => boolean | undefined): void {
  if (isFlag(parameter)) readers.set(parameter, read);
}

/**
 * Returns the value of `flag`, or undefined if it cannot be read now. Reading it specializes the trace to that value.
 */
export function readFlag(flag: Tensor | number): boolean | undefined {
  if (typeof flag === "number") return flag !== 0;
  if (flag.traced) return readers.get(flag)?.();
  return flag.device === "webgpu" ? undefined : Boolean(dataOf(flag).data[0]);
}
