// Counts what an engine asks of WebGPU, by wrapping the API, so that all engines are measured alike.

const noCounts = () => ({
  dispatches: 0,
  submits: 0,
  pipelines: 0,
  buffers: 0,
  bindGroups: 0,
  bound: 0,
  copied: 0,
  uploaded: 0,
});

/** What each bind group and layout holds. One that is made while nothing watches cannot be counted later. */
const storageBytes = new WeakMap();
const layoutEntries = new WeakMap();

/** Calls `observe(result, args, receiver)` after each call of a method, and returns a function that stops that. */
export function watch({ prototype }, method, observe) {
  const original = prototype[method];
  prototype[method] = function (...args) {
    const result = original.apply(this, args);
    observe(result, args, this);
    return result;
  };
  return () => {
    prototype[method] = original;
  };
}

/**
 * Starts to count. `take()` returns the counts since it was last called, and `stop()` restores the API. Bytes are `bound`
 * as storage to a dispatch, `copied` (or cleared) on the GPU, or `uploaded` from the host; `bytesMoved` is their sum.
 * `heldBytes()` returns the size of the buffers that have been made since the start, and not destroyed.
 */
export function startCounting() {
  let counts = noCounts();
  const groupsOfPass = new WeakMap();
  const held = new WeakSet();
  let heldBytes = 0;

  function onDispatch(_result, _args, pass) {
    counts.dispatches++;
    for (const group of groupsOfPass.get(pass)?.values() ?? []) {
      if (!storageBytes.has(group)) throw new Error("A dispatch uses a bind group that was made before counting began");
      counts.bound += storageBytes.get(group);
    }
  }

  const stops = [
    watch(GPUDevice, "createComputePipeline", () => counts.pipelines++),
    watch(GPUDevice, "createComputePipelineAsync", () => counts.pipelines++),
    watch(GPUDevice, "createBindGroupLayout", (layout, [{ entries }]) => layoutEntries.set(layout, [...entries])),
    watch(GPUDevice, "createBindGroup", (group, [descriptor]) => {
      counts.bindGroups++;
      storageBytes.set(group, storageBytesOf(descriptor));
    }),
    watch(GPUDevice, "createBuffer", (buffer, [{ size, mappedAtCreation }]) => {
      counts.buffers++;
      held.add(buffer);
      heldBytes += size;
      if (mappedAtCreation) counts.uploaded += size;
    }),
    watch(GPUBuffer, "destroy", (_result, _args, buffer) => {
      if (held.delete(buffer)) heldBytes -= buffer.size;
    }),
    watch(GPUComputePassEncoder, "setBindGroup", (_, [index, group], pass) => {
      const groups = groupsOfPass.get(pass) ?? new Map();
      if (group) groups.set(index, group);
      else groups.delete(index);
      groupsOfPass.set(pass, groups);
    }),
    watch(GPUComputePassEncoder, "dispatchWorkgroups", onDispatch),
    watch(GPUComputePassEncoder, "dispatchWorkgroupsIndirect", onDispatch),
    watch(GPUCommandEncoder, "copyBufferToBuffer", (_, args) => {
      counts.copied += copiedBytes(...args);
    }),
    watch(GPUCommandEncoder, "clearBuffer", (_, [buffer, offset = 0, size = buffer.size - offset]) => {
      counts.copied += size;
    }),
    watch(GPUQueue, "writeBuffer", (_, [, , data, start = 0, length]) => {
      const unit = data.BYTES_PER_ELEMENT ?? 1;
      counts.uploaded += length === undefined ? data.byteLength - start * unit : length * unit;
    }),
    watch(GPUQueue, "submit", () => counts.submits++),
  ];

  return {
    take() {
      const taken = counts;
      counts = noCounts();
      return { ...taken, bytesMoved: taken.bound + taken.copied + taken.uploaded };
    },
    heldBytes: () => heldBytes,
    stop() {
      for (const stop of stops) stop();
    },
  };
}

function storageBytesOf({ layout, entries }) {
  let bytes = 0;
  for (const { binding, resource } of entries) {
    const { buffer, offset = 0, size } = resource instanceof GPUBuffer ? { buffer: resource } : resource;
    if (buffer && isStorage(layout, binding, buffer)) bytes += size ?? buffer.size - offset;
  }
  return bytes;
}

/** An automatic layout does not show its entries, so then the buffer's usage decides. */
function isStorage(layout, binding, buffer) {
  const entry = layoutEntries.get(layout)?.find((each) => each.binding === binding);
  return entry ? (entry.buffer.type ?? "uniform") !== "uniform" : (buffer.usage & GPUBufferUsage.STORAGE) !== 0;
}

/** The arguments are `(source, sourceOffset, destination, offset, size?)` or `(source, destination, size?)`. */
function copiedBytes(source, ...rest) {
  const [offset, size] = rest[0] instanceof GPUBuffer ? [0, rest[1]] : [rest[0], rest[3]];
  return size ?? source.size - offset;
}
