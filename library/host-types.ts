// biome-ignore-all lint/suspicious/noEmptyInterface: each merges with the host's own, where a project has that.

// Empty declarations of the host types that the package's types mention, so that they check without the DOM's or Node's
// types.

declare global {
  interface AbortSignal {}
  interface GPUDevice {}
  interface URL {}
}

export {};
