import { fail } from "../../compiler/ir/location.ts";
import * as library from "../../library/index.ts";
import type { Members } from "../protocol.ts";

/** The functions that change the library for every later source. */
const STATEFUL = new Set<unknown>([
  library.registerGradient,
  library.registerTracingEngineFactory,
  library.setDefaultTracingEngine,
]);

let pristine = true;

/** Whether the next source would find the library as it was loaded. */
export const isPristine = (): boolean => pristine;

const watched = new Proxy(
  { ...library },
  {
    get(exports, name: keyof typeof library) {
      if (!(name in exports) && typeof name === "string" && !["__esModule", "then"].includes(name))
        fail("invalid-model", `tracefuse does not export "${name}".`);
      if (STATEFUL.has(exports[name])) pristine = false;
      return exports[name];
    },
  },
);

/** Resolves an `import` of the edited source. */
export const importer = (specifier: string): object =>
  specifier === "tracefuse"
    ? watched
    : fail("invalid-model", `The playground can import "tracefuse" only, not "${specifier}".`);

export const MEMBERS: Members = {
  ...Object.fromEntries(
    Object.entries(library).flatMap(([name, value]) => (typeof value === "object" ? [[name, Object.keys(value)]] : [])),
  ),
  "": Object.getOwnPropertyNames(library.Tensor.prototype).filter((name) => name !== "constructor"),
};
