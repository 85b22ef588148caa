import type { ModelBackend } from "../artefact/model.ts";
import { prepareOnGpu } from "./prepared.ts";
import type { GpuProgram } from "./program.ts";
import type { GpuStateTensor } from "./state.ts";

/**
 * Runs an artefact's functions on a GPU. A plain call uploads, runs and downloads in one submit. Closing the backend
 * waits for the calls in flight, and then calls `close`.
 */
export function gpuBackend(program: GpuProgram, close: () => void): ModelBackend<GpuStateTensor> {
  const inFlight = new Set<unknown>();

  function track<T>(work: Promise<T>): Promise<T> {
    inFlight.add(work);
    return work.finally(() => inFlight.delete(work));
  }

  return {
    asynchronous: true,
    call: (position, inputs, sizes) => track(program.callAndRead(position, inputs, sizes)),
    prepare(position, sizes, state) {
      const call = prepareOnGpu(program, position, sizes, state);
      return {
        ...call,
        run: (runSizes) => track(call.run(runSizes) as Promise<void>),
        readState: () => track(Promise.resolve(call.readState?.())),
      };
    },
    close(): void {
      if (inFlight.size > 0) Promise.allSettled(inFlight).then(close);
      else close();
    },
  };
}
