import type { Tensor } from "onnxruntime-common";
import { copyOf, elementCount, type TypedArray } from "../runtime/arrays.ts";
import { TracefuseError } from "../runtime/errors.ts";
import type { ModelPort } from "../runtime/manifest.ts";
import { MAX_FIXED_ELEMENTS, type ModelPorts, type RequestedInput } from "./model-compiler.ts";
import { residentOutputs, type SharedStorage, storageOf, storedElements } from "./tensors.ts";

/** A checked input of one run. */
export class Feed implements RequestedInput {
  readonly name: string;
  readonly dtype: ModelPort["dtype"];
  readonly dims: readonly number[];
  /** Its elements. It is `undefined` if the caller passed its own GPU buffer. */
  shared: SharedStorage | undefined;
  readonly gpuBuffer: GPUBuffer | undefined;
  /** The caller's own array, while `shared` is a view of it. */
  #borrowed: TypedArray | undefined;
  /** The elements of a small input that is on the GPU, once they have been read back. */
  downloaded: TypedArray | undefined;

  constructor(port: ModelPort, tensor: Tensor) {
    const { name, dtype } = port;
    const label = `The input "${name}"`;
    checkTensor(label, port, tensor);
    this.name = name;
    this.dtype = dtype;
    this.dims = port.shape?.length === 0 ? [] : [...tensor.dims];
    const resident = residentOutputs.get(tensor);
    if (!resident && tensor.location === "gpu-buffer") {
      this.gpuBuffer = tensor.gpuBuffer as GPUBuffer;
      return;
    }
    const shared = resident ?? storageOf(dtype, storedElements(label, dtype, tensor.data));
    const { length } = shared.storage;
    if (length !== elementCount(this.dims)) {
      throw new TracefuseError("shape-mismatch", `${label} has the dims [${this.dims}], but ${length} elements.`);
    }
    this.shared = resident?.retain() ?? shared;
    if (!resident) this.#borrowed = shared.storage.view();
  }

  get isSmall(): boolean {
    return elementCount(this.dims) <= MAX_FIXED_ELEMENTS;
  }

  get isOnGpu(): boolean {
    return this.shared?.storage.device !== "cpu";
  }

  get value(): TypedArray | undefined {
    if (this.isOnGpu) return this.downloaded;
    return this.isSmall ? this.shared?.storage.view() : undefined;
  }

  /** Copies the caller's elements, for a run that must wait: the caller may change them once `run` has returned. */
  snapshot(): void {
    if (this.#borrowed) this.shared = storageOf(this.dtype, copyOf(this.dtype, this.#borrowed));
    this.#borrowed = undefined;
  }

  /** Describes it as plain data, for the compiler. */
  toRequest(): RequestedInput {
    const { name, dtype, dims, value } = this;
    return { name, dtype, dims, value: value && copyOf(dtype, value) };
  }

  release(): void {
    this.shared?.release();
  }
}

/** Throws unless `tensor` has the dtype, the rank and the fixed sizes of `port`. */
function checkTensor(label: string, { dtype, shape }: ModelPort, tensor: Tensor): void {
  if (typeof tensor?.type !== "string" || !Array.isArray(tensor.dims)) {
    throw new TracefuseError("invalid-argument", `${label} must be a Tensor.`);
  }
  const { type, dims, location } = tensor;
  if (location === "none") throw new TracefuseError("disposed-tensor", `${label} has been disposed.`);
  if (type !== dtype) throw new TracefuseError("dtype-mismatch", `${label} must be ${dtype}, but it is ${type}.`);
  if (!dims.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    throw new TracefuseError("invalid-argument", `${label} has the dims [${dims}], which are not all sizes.`);
  }
  if (!shape) return;
  // ONNX Runtime does not check the rank of a scalar, and @ricky0123/vad-web gives its sample rate the dims [1].
  if (shape.length === 0 && elementCount(dims) === 1) return;
  if (shape.length === dims.length && shape.every((size, i) => typeof size === "string" || size === dims[i])) return;
  const expected = shape.map((size) => (size === "" ? "?" : size)).join(", ");
  throw new TracefuseError(
    "shape-mismatch",
    `${label} must have the shape [${expected}], but has [${dims.join(", ")}].`,
  );
}

/** Checks `feeds`, and returns them in the order of the model's inputs. The caller must release each. */
export function checkedFeeds({ inputs, optionalInputs }: ModelPorts, feeds: Readonly<Record<string, Tensor>>): Feed[] {
  const given = [...inputs, ...optionalInputs.filter(({ name }) => Object.hasOwn(feeds, name))];
  const names = Object.keys(feeds);
  const unknownName =
    names.length > given.length ? names.find((key) => !given.some(({ name }) => name === key)) : undefined;
  if (unknownName !== undefined) {
    const known = inputs.map(({ name }) => `"${name}"`).join(", ") || "none";
    throw new TracefuseError("invalid-argument", `The model has no input "${unknownName}". Its inputs are ${known}.`);
  }
  const checked: Feed[] = [];
  try {
    for (const port of given) checked.push(new Feed(port, feeds[port.name]));
    return checked;
  } catch (error) {
    for (const feed of checked) feed.release();
    throw error;
  }
}
