// biome-ignore-all lint/suspicious/noEmptyInterface: each merges with the host's own, where a project has that.

// The types of the host that the package's own mention, so that these check with neither the DOM's nor Node's.

declare global {
  interface AbortSignal {}
  interface GPUDevice {}
  interface URL {}
}

export {};
