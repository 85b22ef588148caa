import type { Reduction } from "../kernels/kernel.ts";
import { DTYPE_OF, identityOf } from "../loops/expr.ts";
import type { WgslWriter } from "./writer.ts";

const BUILT_INS: Partial<Record<Reduction["reducer"], string>> = {
  add: "subgroupAdd",
  min: "subgroupMin",
  max: "subgroupMax",
};

export const reducesInSubgroups = ({ reducer, body }: Reduction): boolean =>
  reducer in BUILT_INS && ["f32", "i32", "u32"].includes(body.type);

/**
 * Combines `count` runs of `length` values that lie one after another in the workgroup array `parts`, and returns a name
 * for each result. It must follow a barrier, in uniform control flow.
 *
 * WGSL promises neither which threads form a subgroup, nor that one is full. So each subgroup counts its own threads, shares
 * a whole run among them, and arrives at the result by itself. That needs one barrier, where a tree has one for each level.
 */
export function reduceInSubgroups(
  w: WgslWriter,
  { reducer, body: { type } }: Reduction,
  parts: string,
  length: number,
  count = 1,
): string[] {
  w.prelude.enable("subgroups");
  const identity = w.code(w.k.constant(type, identityOf(reducer, DTYPE_OF[type])));
  const rank = w.let("subgroupExclusiveAdd(1i)", w.fresh("rank"));
  const members = w.let("subgroupAdd(1i)", w.fresh("members"));
  const shares = Array.from({ length: count }, () => w.fresh("share"));
  for (const share of shares) w.line(`var ${share} = ${identity};`);
  // The threads of a subgroup make the same number of trips, so they leave the loop together.
  w.block(`for (var first = 0i; first < ${length}i; first += ${members})`, () => {
    const place = w.let(`min(first + ${rank}, ${length - 1}i)`);
    for (const [run, share] of shares.entries()) {
      const part = `select(${identity}, ${parts}[${run * length}i + ${place}], (first + ${rank} < ${length}i))`;
      w.line(`${share} = ${w.apply({ op: reducer, from: type, to: type }, [share, part])};`);
    }
  });
  return shares.map((share) => {
    const result = w.let(`${BUILT_INS[reducer]}(${share})`);
    if (type !== "f32" || reducer === "add") return result;
    // The built-in minimum and maximum drop a NaN, whose bits are greater than those of any other magnitude.
    const greatest = w.let(`subgroupMax(bitcast<u32>(${share}) & 0x7fffffffu)`);
    return w.let(`select(${result}, bitcast<f32>(${greatest}), ${greatest} > 0x7f800000u)`);
  });
}
