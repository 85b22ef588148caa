import type { Tensor } from "onnxruntime-common";
import { ARRAY_TYPES, copyOf, type DType, elementCount, type TypedArray } from "../runtime/arrays.ts";
import { TracefuseError } from "../runtime/errors.ts";
import { halfBits, halfValue } from "../runtime/half.ts";
import { Storage } from "../runtime/storage.ts";

// Converts between ONNX Runtime's tensors and storages. It never uses `instanceof`, since a tensor may come from any
// build of onnxruntime-common.

export type TensorClass = typeof Tensor;

/** The float32 value of each float16. */
let halfValues: Float32Array | undefined;

function widenHalves({ buffer, byteOffset, length }: Uint16Array): Float32Array {
  halfValues ??= new Float32Array(2 ** 16).map((_, bits) => halfValue("float16", bits));
  const bits = new Uint16Array(buffer, byteOffset, length);
  const values = new Float32Array(length);
  for (let i = 0; i < length; i++) values[i] = halfValues[bits[i]];
  return values;
}

/**
 * Converts a tensor's `data` to the form that a storage holds, which may be the same array. `label` names the tensor in
 * errors.
 */
export function storedElements(label: string, dtype: DType, data: unknown): TypedArray {
  const kind = (data as TypedArray | undefined)?.[Symbol.toStringTag] as string;
  const kinds = dtype === "float16" ? ["Uint16Array", "Float16Array"] : [ARRAY_TYPES[dtype].name];
  if (!kinds.includes(kind)) {
    throw new TracefuseError("dtype-mismatch", `${label} is ${dtype}, so its data must be a ${kinds.join(" or ")}.`);
  }
  const elements = data as TypedArray;
  if (dtype === "float16") return widenHalves(data as Uint16Array);
  // Kernels take a bool to be 0 or 1.
  return dtype === "bool" ? elements.map((byte) => (byte ? 1 : 0)) : elements;
}

/**
 * Converts `elements` to a tensor's `data`. float16 becomes a Float16Array if the host has that, or else a Uint16Array
 * of bits.
 */
export function ortData(dtype: DType, elements: TypedArray): Tensor.DataType {
  if (dtype !== "float16") return elements as Tensor.DataType;
  const bits = new Uint16Array(elements.length);
  for (let i = 0; i < bits.length; i++) bits[i] = halfBits("float16", elements[i]);
  const { Float16Array } = globalThis as unknown as { Float16Array?: Uint16ArrayConstructor };
  return Float16Array ? new Float16Array(bits.buffer) : bits;
}

/** A reference-counted storage. An output tensor shares it with the runs that the tensor has been fed to. */
export class SharedStorage {
  readonly storage: Storage;
  #users = 1;

  constructor(storage: Storage) {
    this.storage = storage;
  }

  retain(): this {
    this.#users++;
    return this;
  }

  release(): void {
    if (--this.#users === 0) this.storage.dispose();
  }

  /** Releases it, and returns its elements in an array that the caller may change. */
  take(): TypedArray {
    const { storage } = this;
    const elements = this.#users > 1 ? copyOf(storage.dtype, storage.view()) : storage.array();
    this.release();
    return elements;
  }
}

/** The outputs whose elements are still in wasm memory or on the GPU. */
export const residentOutputs = new WeakMap<object, SharedStorage>();

/** Detaches the storage of `tensor`, and returns it. */
export function detachStorage(tensor: object): SharedStorage | undefined {
  const shared = residentOutputs.get(tensor);
  residentOutputs.delete(tensor);
  return shared;
}

/** The fields of onnxruntime-common's `Tensor` that a subclass sets. */
interface TensorFields {
  dims: readonly number[];
  size: number;
  cpuData: Tensor.DataType | undefined;
}

type LazyTensorClass = new (storage: Storage, dims: readonly number[]) => Tensor;

/** A subclass whose `data` is copied out of wasm memory when it is first read. From then on it is an ordinary tensor. */
function defineLazyTensor(Base: TensorClass): LazyTensorClass {
  const Plain = Base as unknown as new (...args: unknown[]) => TensorFields & { get data(): unknown; dispose(): void };
  return class Tensor extends Plain {
    constructor(storage: Storage, dims: readonly number[]) {
      super(storage.dtype, ortData(storage.dtype, new ARRAY_TYPES[storage.dtype](0)));
      this.dims = dims;
      this.size = elementCount(dims);
      this.cpuData = undefined;
      residentOutputs.set(this, new SharedStorage(storage));
    }

    override get data(): unknown {
      const shared = residentOutputs.get(this);
      if (shared) this.cpuData ??= ortData(shared.storage.dtype, shared.take());
      residentOutputs.delete(this);
      return super.data;
    }

    override dispose(): void {
      detachStorage(this)?.release();
      super.dispose();
    }
  } as unknown as LazyTensorClass;
}

const lazyClasses = new WeakMap<TensorClass, LazyTensorClass>();

/** Returns an output tensor on the CPU. It takes ownership of `storage`. */
export function cpuTensor(Base: TensorClass, storage: Storage, dims: readonly number[]): Tensor {
  const { dtype } = storage;
  if (!storage.block && !storage.buffer) return new Base(dtype as Tensor.Type, ortData(dtype, storage.array()), dims);
  const Lazy = lazyClasses.get(Base) ?? defineLazyTensor(Base);
  lazyClasses.set(Base, Lazy);
  return new Lazy(storage, dims);
}

/** A storage of `elements`, which must not change while it is in use. */
export const storageOf = (dtype: DType, elements: TypedArray): SharedStorage =>
  new SharedStorage(new Storage(dtype, elements.length, elements));
