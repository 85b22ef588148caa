import type { ValueOp } from "../values.ts";
import { branch } from "./if.ts";
import { loop } from "./loop.ts";
import { scan } from "./scan.ts";
import { SEQUENCES } from "./sequences.ts";

/** The ops that have subgraphs, or that take or give sequences and optionals. */
export const VALUE_OPS: ReadonlyMap<string, ValueOp> = new Map(
  Object.entries({ If: branch, Loop: loop, Scan: scan, ...SEQUENCES }),
);
