import { fail } from "../../../compiler/ir/location.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { lax, np } from "../../../library/namespaces.ts";
import { vmap } from "../../../library/transforms/vmap.ts";
import type { OnnxNode } from "../ops/node.ts";
import { asTensor, asTensors, type ValueOp, type ValueOps } from "../values.ts";

type ScanBody = (state: Tensor[], entries: Tensor[]) => [Tensor[], Tensor[]];

function directionsOf(node: OnnxNode, attribute: string): readonly number[] {
  const directions = node.ints(attribute, []);
  return directions.every((direction) => direction === 0 || direction === 1)
    ? directions
    : node.refuse(`Its ${attribute} must be 0 or 1.`);
}

function alongAxes(step: ScanBody, first: Tensor[], sequences: Tensor[], node: OnnxNode): Tensor[] {
  const inputAxes = node.ints("scan_input_axes", []);
  const outputAxes = node.ints("scan_output_axes", []);
  const inputDirections = directionsOf(node, "scan_input_directions");
  const outputDirections = directionsOf(node, "scan_output_directions");
  const oriented = (x: Tensor, direction: number | undefined): Tensor => (direction ? np.flip(x, { axis: 0 }) : x);
  const xs = sequences.map((x, i) => oriented(np.moveaxis(x, inputAxes[i] ?? 0, 0), inputDirections[i]));
  const [state, ys] = lax.scan(step, first, xs);
  return [...state, ...ys.map((y, i) => np.moveaxis(oriented(y, outputDirections[i]), 0, outputAxes[i] ?? 0))];
}

/** In opset 8 every tensor has a leading batch axis, and a sequence may end early. Its outputs are zero after its end. */
function inBatches(step: ScanBody, first: Tensor[], sequences: Tensor[], lengths: Tensor | undefined, node: OnnxNode) {
  const directions = directionsOf(node, "directions");
  const [batch, longest] = sequences[0].type.shape;
  const scanOneExample = (initial: Tensor[], rows: Tensor[], length: Tensor): Tensor[] => {
    const times = np.arange(longest);
    const backwards = np.maximum(length.sub(1).sub(times), 0);
    const xs = rows.map((row, i) => (directions[i] ? np.take(row, backwards, { axis: 0 }) : row));
    const masked: ScanBody = (state, [isLive, ...entries]) => {
      const [next, ys] = step(state, entries);
      return [next.map((x, i) => np.where(isLive, x, state[i])), ys.map((y) => np.where(isLive, y, np.zerosLike(y)))];
    };
    return lax.scan(masked, initial, [times.less(length), ...xs]).flat();
  };
  return vmap(scanOneExample)(
    first,
    sequences,
    lengths?.astype("int32") ?? np.full([batch], longest, { dtype: "int32" }),
  );
}

const scan: ValueOp = (inputs, node, graph) => {
  const isBatched = node.opset < 9;
  const given = asTensors(inputs.slice(isBatched ? 1 : 0), "An input");
  const carried = given.length - node.int("num_scan_inputs");
  if (carried < 0 || carried >= given.length) fail("invalid-model", "Its num_scan_inputs does not fit its inputs.");
  const step: ScanBody = (state, entries) => {
    const results = asTensors(graph("body")([...state, ...entries]), "A result of its body");
    return [results.slice(0, carried), results.slice(carried)];
  };
  const first = given.slice(0, carried);
  const sequences = given.slice(carried);
  if (!isBatched) return alongAxes(step, first, sequences, node);
  return inBatches(step, first, sequences, inputs[0] ? asTensor(inputs[0], "Its sequence_lens") : undefined, node);
};

export const SCANS: ValueOps = {
  Scan: {
    opsets: [8, 29],
    attributes: [
      "body",
      "num_scan_inputs",
      { name: "directions", before: 9 },
      { name: "scan_input_axes", since: 9 },
      { name: "scan_input_directions", since: 9 },
      { name: "scan_output_axes", since: 9 },
      { name: "scan_output_directions", since: 9 },
    ],
    requiredInputs: [],
    dtypesFrom: ({ graphs }, output) => [graphs.get("body")?.outputs[output]],
    // In opset 8 the first input holds the lengths of the sequences.
    bodyDTypesFrom: ({ view, inputs }, input) => [inputs[view.opset < 9 ? input + 1 : input]],
    runOnValues: scan,
  },
};
