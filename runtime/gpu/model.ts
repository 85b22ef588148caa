import type { Calls } from "../artefact/model.ts";
import { prepareOnGpu } from "./prepared.ts";
import type { GpuProgram } from "./program.ts";
import type { GpuStateTensor } from "./state.ts";

/** The calls of an artefact on a GPU. A plain one uploads, runs and downloads in one submit. `close` waits for those in flight. */
export function gpuCalls(program: GpuProgram, close: () => void): Calls<GpuStateTensor> {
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
        run: (now) => track(call.run(now) as Promise<void>),
        readState: () => track(Promise.resolve(call.readState?.())),
      };
    },
    close(): void {
      if (inFlight.size > 0) Promise.allSettled(inFlight).then(close);
      else close();
    },
  };
}
