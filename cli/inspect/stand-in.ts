import type { ResolveHook } from "node:module";

// Both what stands in for the package `binaryen`, and the module hook that puts it in its place.

export const resolve: ResolveHook = (specifier, context, next) =>
  specifier === "binaryen" && context.parentURL !== import.meta.url
    ? { url: import.meta.url, shortCircuit: true }
    : next(specifier, context);

export let wasUsed = false;

let exported: object = new Proxy(
  {},
  {
    get() {
      wasUsed = true;
      throw new Error("Binaryen is not loaded yet.");
    },
  },
);

export { exported as default };

/** Gives the real package to those that imported this one. */
export async function giveWay(): Promise<void> {
  exported = (await import("binaryen")).default;
}
