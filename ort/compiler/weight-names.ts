import { memoized } from "../../compiler/ir/maps.ts";
import type { WeightRef } from "../../runtime/weights.ts";
import { digest } from "../digest.ts";

const digestOfSource = memoized(digest);

/** A name that is equal for two weights if they have the same bytes in the same layout. */
export const nameOf = ({ layout, sources, bytes }: WeightRef): string =>
  digest(new TextEncoder().encode(`${layout} ${bytes} ${sources.map((source) => digestOfSource(source))}`));
