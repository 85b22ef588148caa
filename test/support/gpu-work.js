import { onTestFinished, vi } from "vitest";

/** Watches `device` until the test ends. `take()` gives what it has been asked for since the last `take()`. */
export function watchGpu(device) {
  const spies = [
    vi.spyOn(device.queue.constructor.prototype, "submit"),
    vi.spyOn(device.constructor.prototype, "createBuffer"),
    vi.spyOn(device.constructor.prototype, "createBindGroup"),
  ];
  onTestFinished(() => {
    for (const spy of spies) spy.mockRestore();
  });
  return {
    take() {
      const [submits, buffers, bindGroups] = spies.map((spy) => spy.mock.calls.length);
      for (const spy of spies) spy.mockClear();
      return { submits, buffers, bindGroups };
    },
  };
}

/** What a warm token costs. */
export const ONE_SUBMIT = { submits: 1, buffers: 0, bindGroups: 0 };
