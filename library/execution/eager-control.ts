import { withDataSizesRenumbered } from "../../compiler/ir/data-sizes.ts";
import { Graph, type Operation, type Value } from "../../compiler/ir/graph.ts";
import { isControl } from "../../compiler/ir/operations.ts";
import { namedConstants } from "../../compiler/ir/text/printer.ts";
import type { OpTraits } from "../../compiler/ir/traits.ts";
import { rebuild } from "../../compiler/ops/walk.ts";
import type { TensorData } from "../../runtime/arrays.ts";
import { objectId } from "../core/object-id.ts";

// An eager loop or branch is traced again at each call. These functions let it reuse the kernel of an earlier call.

type OpCall = Pick<Operation, "kind" | "attributes" | "regions"> & { readonly traits: OpTraits };

/** A cache key for `regions`. IR text shows only the name of a large constant, so the key adds its identity. */
export const regionsKey = (regions: readonly Graph[]): string =>
  withDataSizesRenumbered(
    regions.map((region) => `${region}${[...namedConstants(region).keys()].map(objectId)}`).join(""),
  );

/**
 * Whether an op is a scalar constant that may change between calls. 0 and ±1 seldom do, and they enable many rewrites.
 */
function isLiftableScalar({ traits, attributes }: OpCall): boolean {
  const { data } = attributes as unknown as TensorData;
  return (
    traits.literal === true &&
    (attributes.shape as number[]).every((size) => size === 1) &&
    ![0, 1, -1].includes(data[0])
  );
}

/** Turns the scalar constants of `region` into extra parameters. */
function liftFromRegion(region: Graph): { graph: Graph; scalars: TensorData[] } {
  const scalars: TensorData[] = [];
  const graph = rebuild(region, (b, op, inputs) => {
    const parameterFor = (scalar: TensorData): Value => {
      scalars.push(scalar);
      return b.builder.addParameter({ dtype: scalar.dtype, shape: scalar.shape });
    };
    if (isLiftableScalar(op)) return [parameterFor(op.attributes as unknown as TensorData)];
    const lifted = liftScalars(op, inputs, parameterFor);
    return b.emit(op.kind, lifted.inputs, lifted.call.attributes, lifted.call.regions);
  });
  return { graph, scalars };
}

/**
 * Turns the scalar constants in the regions of a loop or branch into operands, so that a new value does not recompile.
 */
export function liftScalars<C extends OpCall, T>(
  call: C,
  inputs: readonly T[],
  operandFor: (scalar: TensorData) => T,
): { call: C; inputs: readonly T[] } {
  if (!isControl(call)) return { call, inputs };
  const lifted = call.regions.map(liftFromRegion);
  const count = call.regions[0].parameters.length;
  // All regions of an op take the same parameters, so each also gets an unused one for every scalar of the others.
  const regions = lifted.map(({ graph }) => {
    const added = lifted.flatMap(({ graph: other }) =>
      other.parameters.slice(count).map((parameter) => (other === graph ? parameter : { type: parameter.type })),
    );
    return new Graph({ ...graph, parameters: [...added, ...graph.parameters.slice(0, count)] });
  });
  const operands = lifted.flatMap(({ scalars }) => scalars.map(operandFor));
  if (call.kind === "cond") return { call: { ...call, regions }, inputs: inputs.toSpliced(1, 0, ...operands) };
  const attributes = { ...call.attributes, constants: (call.attributes.constants as number) + operands.length };
  return { call: { ...call, attributes, regions }, inputs: [...operands, ...inputs] };
}
