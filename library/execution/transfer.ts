import { refuseFloat64 } from "../../compiler/codegen-wgsl/float64.ts";
import { fail, locatingErrors } from "../../compiler/ir/location.ts";
import { GpuStorage } from "../../runtime/gpu/storage.ts";
import { describe } from "../core/arguments.ts";
import { recordCopy } from "../core/tape-recording.ts";
import { storageOf, Tensor, tensorOf } from "../core/tensor.ts";
import { currentGpu } from "../webgpu.ts";

/** `x.to(device)`. A traced tensor is wherever its function will run, so it stays as it is. */
export function moveTo(x: Tensor, device: unknown): Tensor {
  if (device !== "cpu" && device !== "webgpu")
    fail("invalid-argument", `A device is "cpu" or "webgpu", but got ${describe(device)}.`);
  if (x.traced || x.device === device) return x;
  if (device === "cpu") fail("wrong-device", "A tensor cannot leave the GPU at once. Use await x.toCpu().");
  if (x.dtype === "float64") refuseFloat64("this tensor is float64");
  const gpu = currentGpu();
  const data = storageOf(x).view();
  const lease = locatingErrors(() => gpu.upload(x.dtype, data));
  return recordCopy(x, new Tensor(x.type, new GpuStorage(gpu, x.dtype, data.length, lease)));
}

/** `x.toCpu()`. */
export async function download(x: Tensor): Promise<Tensor> {
  if (x.device === "cpu") return x;
  return recordCopy(x, tensorOf({ dtype: x.dtype, shape: x.shape, data: await x.read() }));
}
