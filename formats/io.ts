// The entry of `tracefuse/io`: NumPy and safetensors files, as bytes.

import "../compiler/codegen-wasm/binaryen/load.ts";
import "../library/install.ts";

import { fail } from "../compiler/ir/location.ts";
import { checkOptions, describe } from "../library/core/arguments.ts";
import { toTensor } from "../library/core/operands.ts";
import { dataOf, type Tensor, type TensorLike } from "../library/core/tensor.ts";
import type { Spec } from "../library/transforms/tracing.ts";
import type { TensorData, TypedArray } from "../runtime/arrays.ts";
import { arraysOfTree, readAll, readLike } from "./arrays/named-trees.ts";
import { formatNpy, parseNpy } from "./arrays/npy.ts";
import { formatNpz, parseNpz } from "./arrays/npz.ts";
import { formatSafetensors, parseSafetensors } from "./arrays/safetensors.ts";
import { tensorFromFile } from "./bytes/tensors.ts";

/** This type is recursive, so `Restored` must stop at it instead of expanding it forever. */
type TensorTree = Tensor | null | readonly TensorTree[] | { readonly [name: string]: TensorTree };

/** A tree that nests as `Like` does, with a tensor for each of its tensors, specs and typed arrays. */
export type Restored<Like> = Like extends TensorTree
  ? Like
  : Like extends Spec | TypedArray | BigInt64Array | TensorData
    ? Tensor
    : Like extends number
      ? number
      : Like extends bigint
        ? bigint
        : Like extends boolean
          ? boolean
          : { [Key in keyof Like]: Restored<Like[Key]> };

function checkBytes(caller: string, bytes: unknown): Uint8Array {
  if (ArrayBuffer.isView(bytes)) return new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  if (bytes instanceof ArrayBuffer) return new Uint8Array(bytes);
  const wanted = "the bytes of a file, as a Uint8Array or an ArrayBuffer";
  const got = typeof bytes === "string" ? "a string" : describe(bytes);
  return fail("invalid-argument", `${caller} needs ${wanted}, but got ${got}.`);
}

/** The tensor in the bytes of a NumPy .npy file. */
export function readNpy(bytes: Uint8Array | ArrayBuffer): Tensor {
  const file = "The file given to readNpy";
  return tensorFromFile(parseNpy(checkBytes("readNpy", bytes), file), file);
}

/** The bytes of a NumPy .npy file that holds `tensor`. */
export function writeNpy(tensor: TensorLike): Uint8Array {
  return formatNpy(dataOf(toTensor("writeNpy", tensor)));
}

/** The tensors in the bytes of a NumPy .npz file, by name. */
export function readNpz(
  bytes: Uint8Array | ArrayBuffer,
  options?: { readonly like?: undefined },
): Record<string, Tensor>;
/** The tree in the bytes of a NumPy .npz file, with the nesting, dtypes and shapes of `like`. */
export function readNpz<Like>(bytes: Uint8Array | ArrayBuffer, options: { readonly like: Like }): Restored<Like>;
export function readNpz(bytes: Uint8Array | ArrayBuffer, options?: { readonly like?: unknown }): unknown {
  const { like } = checkOptions("readNpz", options, ["like"]);
  const file = "The file given to readNpz";
  const arrays = parseNpz(checkBytes("readNpz", bytes), file);
  return like === undefined ? readAll(arrays, file) : readLike("readNpz", arrays, like, file);
}

/** The bytes of a NumPy .npz file that holds each leaf of `tree` under its dotted path, deflated if `compressed`. */
export function writeNpz(tree: unknown, options?: { readonly compressed?: boolean }): Uint8Array {
  const { compressed = false } = checkOptions("writeNpz", options, ["compressed"]);
  if (tree === undefined) fail("invalid-argument", "writeNpz needs a tree of tensors, but got undefined.");
  if (typeof compressed !== "boolean") {
    fail("invalid-option", `The option compressed of writeNpz must be a boolean, but got ${describe(compressed)}.`);
  }
  return formatNpz(arraysOfTree("writeNpz", tree), compressed);
}

/** The tensors in the bytes of a safetensors file, by name. */
export function readSafetensors(
  bytes: Uint8Array | ArrayBuffer,
  options?: { readonly like?: undefined },
): Record<string, Tensor>;
/** The tree in the bytes of a safetensors file, with the nesting, dtypes and shapes of `like`. */
export function readSafetensors<Like>(
  bytes: Uint8Array | ArrayBuffer,
  options: { readonly like: Like },
): Restored<Like>;
export function readSafetensors(bytes: Uint8Array | ArrayBuffer, options?: { readonly like?: unknown }): unknown {
  const { like } = checkOptions("readSafetensors", options, ["like"]);
  const file = "The file given to readSafetensors";
  const arrays = parseSafetensors(checkBytes("readSafetensors", bytes), file);
  return like === undefined ? readAll(arrays, file) : readLike("readSafetensors", arrays, like, file);
}

/** The bytes of a safetensors file that holds each leaf of `tree` under its dotted path, such as `layers.0.w`. */
export function writeSafetensors(tree: unknown): Uint8Array {
  if (tree === undefined) fail("invalid-argument", "writeSafetensors needs a tree of tensors, but got undefined.");
  return formatSafetensors(arraysOfTree("writeSafetensors", tree));
}
