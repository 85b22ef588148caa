import { Graph, type Operation, type Value } from "../../compiler/ir/graph.ts";
import { obtain } from "../../compiler/ir/maps.ts";
import { isControl } from "../../compiler/ir/operations.ts";
import { namedConstants } from "../../compiler/ir/text/printer.ts";
import type { OpTraits } from "../../compiler/ir/traits.ts";
import { rebuild } from "../../compiler/ops/walk.ts";
import type { TensorData } from "../../runtime/arrays.ts";
import { objectId } from "../core/object-id.ts";

// A loop outside any trace is traced anew at each call. These let it find the kernel that an earlier call compiled.

type Call = Pick<Operation, "kind" | "attributes" | "regions"> & { readonly traits: OpTraits };

/** `text` with its data sizes numbered as they come, since each trace gives them new names. */
function renumbered(text: string): string {
  const numbers = new Map<string, number>();
  return text.replace(/\$"#\d+"/g, (name) => `$"#${obtain(numbers, name, () => numbers.size)}"`);
}

/** Text that tells regions apart. Their IR gives a large constant by name alone, so its identity is added. */
export const regionsKey = (regions: readonly Graph[]): string =>
  renumbered(regions.map((region) => `${region}${[...namedConstants(region).keys()].map(objectId)}`).join(""));

/** 0 and ±1 stay, as they are seldom data and much simplifies around them. */
function isScalarDatum({ traits, attributes }: Call): boolean {
  const { data } = attributes as unknown as TensorData;
  return (
    traits.literal === true &&
    (attributes.shape as number[]).every((size) => size === 1) &&
    ![0, 1, -1].includes(data[0])
  );
}

/** `region` with its scalars as further parameters. */
function liftFromRegion(region: Graph): { graph: Graph; scalars: TensorData[] } {
  const scalars: TensorData[] = [];
  const graph = rebuild(region, (b, op, inputs) => {
    const parameterFor = (scalar: TensorData): Value => {
      scalars.push(scalar);
      return b.builder.addParameter({ dtype: scalar.dtype, shape: scalar.shape });
    };
    if (isScalarDatum(op)) return [parameterFor(op.attributes as unknown as TensorData)];
    const lifted = liftScalars(op, inputs, parameterFor);
    return b.emit(op.kind, lifted.inputs, lifted.call.attributes, lifted.call.regions);
  });
  return { graph, scalars };
}

/** A loop or branch with the scalars in its regions as operands, so that a new value of one compiles nothing. */
export function liftScalars<C extends Call, T>(
  call: C,
  inputs: readonly T[],
  operandFor: (scalar: TensorData) => T,
): { call: C; inputs: readonly T[] } {
  if (!isControl(call)) return { call, inputs };
  const lifted = call.regions.map(liftFromRegion);
  const count = call.regions[0].parameters.length;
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
