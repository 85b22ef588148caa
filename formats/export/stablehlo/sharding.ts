import { formatShape } from "../../../compiler/ir/types.ts";
import { TracefuseError } from "../../../runtime/errors.ts";
import type { Type } from "./syntax.ts";

/** How the inputs of a module are spread over devices. */
export interface Sharding {
  readonly devices: number;
  /** The axis to split, by the name of an input or of a tree of inputs. Any other input is replicated. */
  readonly axes: ReadonlyMap<string, number>;
}

export const REPLICATED = "{replicated}";

function refuse(reason: string): never {
  throw new TracefuseError("invalid-option", reason);
}

const isWithin = (name: string, root: string): boolean => name === root || name.startsWith(`${root}.`);

/** The sharding of each input, in XLA's syntax. */
export function inputShardings(
  names: readonly string[],
  types: readonly Type[],
  { devices, axes }: Sharding,
): string[] {
  for (const root of axes.keys()) {
    if (names.some((name) => isWithin(name, root))) continue;
    refuse(`--shard names "${root}", which is no input. The inputs are: ${names.join(", ")}.`);
  }
  const innermostFirst = [...axes].sort(([a], [b]) => b.length - a.length);
  return types.map(({ shape }, i) => {
    const axis = innermostFirst.find(([root]) => isWithin(names[i], root))?.[1];
    if (axis === undefined) return REPLICATED;
    const cannot = `--shard cannot split axis ${axis} of "${names[i]}", whose shape is ${formatShape(shape)}`;
    if (axis >= shape.length) refuse(`${cannot}. Axes count from 0.`);
    if (shape[axis] % devices !== 0) refuse(`${cannot}, evenly over ${devices} devices. Make it a multiple of that.`);
    return `{devices=[${shape.map((_, each) => (each === axis ? devices : 1))}]<=[${devices}]}`;
  });
}
