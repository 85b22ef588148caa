import type { Transforms } from "../ops/primitive.ts";
import { jvpGraph } from "./jvp.ts";
import { partialEval } from "./partial-eval.ts";
import { transposeGraph } from "./transpose.ts";
import { batchGraph } from "./vmap.ts";

/** What the rules of ops with regions are given. The transforms import this in turn, so each is looked up late. */
export const transforms: Transforms = {
  jvp: (...args) => jvpGraph(...args),
  split: (...args) => partialEval(...args),
  transpose: (...args) => transposeGraph(...args),
  batch: (...args) => batchGraph(...args),
};
