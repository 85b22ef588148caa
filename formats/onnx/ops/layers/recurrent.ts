import { fail } from "../../../../compiler/ir/location.ts";
import { formatShape, range, type Shape } from "../../../../compiler/ir/types.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np } from "../../../../library/namespaces.ts";
import { broadcast, iota, mayMatch, narrow, reshape } from "../../../../library/primitives/views.ts";
import { checkedBetween } from "../../../imported/indices.ts";
import { requireRank } from "../../../imported/required-inputs.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { dynamicProduct } from "../quantized/integer-products.ts";
import { type Activation, activationsOf } from "./gate-activations.ts";
import { type Cell, GRU, gatesOf, LSTM, RNN } from "./recurrent-cells.ts";

/** Whether each of a layer's directions runs backwards. */
const DIRECTIONS = new Map([
  ["forward", [false]],
  ["reverse", [true]],
  ["bidirectional", [false, true]],
]);

const entry = (x: Tensor, i: number): Tensor =>
  reshape(narrow(requireRank("input for each direction", x, 1, Infinity), 0, i, 1), x.shape.slice(1));
const stacked = (parts: Tensor[], axis: number): Tensor =>
  parts.length === 1 ? np.expandDims(parts[0], axis) : np.stack(parts, { axis });

function checkShape(name: string, x: Tensor | undefined, shape: Shape): void {
  if (!x || mayMatch(x.shape, shape)) return;
  fail("shape-mismatch", `${name} must have the shape ${formatShape(shape)}, but it has ${formatShape(x.shape)}.`);
}

function activationsFor(node: OnnxNode, cell: Cell, directions: number): Activation[] {
  const defaults = range(0, directions).flatMap(() => cell.activations);
  const names = node.strings("activations", defaults);
  if (names.length < defaults.length) node.refuse(`It needs ${defaults.length} activations, but has ${names.length}.`);
  return activationsOf(node, names, node.floats("activation_alpha", []), node.floats("activation_beta", []));
}

/**
 * Runs `step` over time. `rows` holds the projected inputs, and optionally a mask that is false after the end of each
 * example's sequence. Returns the final states, and the hidden state at each step.
 */
function scanOverTime(
  step: (x: Tensor, states: Tensor[]) => Tensor[],
  initial: Tensor[],
  rows: Tensor[],
  reverse: boolean,
): [Tensor[], Tensor] {
  const body = (states: Tensor[], [x, live]: Tensor[]): [Tensor[], Tensor] => {
    const next = step(x, states);
    if (!live) return [next, next[0]];
    return [next.map((state, i) => np.where(live, state, states[i])), np.where(live, next[0], 0)];
  };
  if (rows[0].shape[0] !== 1) return lax.scan(body, initial, { xs: rows, reverse });
  const onlyStep = rows.map((row) => entry(row, 0));
  const [last, y] = body(initial, onlyStep);
  return [last, np.expandDims(y, 0)];
}

/** Multiplies `x` by the input weights or the recurrent weights of the direction `d`. */
type Product = (x: Tensor, matrix: Tensor, of: "input" | "state", d: number) => Tensor;

const recurrent =
  (cell: Cell, product: Product = (x, matrix) => x.matmul(matrix)): OnnxOp =>
  ([input, w, r, b, lengths, initialH, initialC, p], node) => {
    const direction = node.string("direction", "forward");
    const layout = node.int("layout", 0);
    const reversed = DIRECTIONS.get(direction) ?? node.refuse(`The direction "${direction}" is not known.`);
    if (layout !== 0 && layout !== 1) node.refuse(`The layout ${layout} is not known.`);
    if (input.ndim !== 3) fail("shape-mismatch", `X must have 3 axes, but it has ${formatShape(input.shape)}.`);
    const swapped = (x: Tensor): Tensor => (layout ? np.swapaxes(x, 0, 1) : x);
    const x = swapped(input);
    const [length, batch, features] = x.shape;
    const count = reversed.length;
    const hidden = node.int("hidden_size", r.shape[2]);
    const width = cell.gates * hidden;
    const given = [initialH, initialC].slice(0, cell.states).map((state) => state && swapped(state));
    checkShape("W", w, [count, width, features]);
    checkShape("R", r, [count, width, hidden]);
    checkShape("B", b, [count, 2 * width]);
    checkShape("P", p, [count, 3 * hidden]);
    checkShape("sequence_lens", lengths, [batch]);
    for (const state of given) checkShape("An initial state", state, [count, batch, hidden]);

    const activations = activationsFor(node, cell, count);
    const limit = node.float("clip", Infinity);
    const ends = lengths && reshape(checkedBetween(node, "sequence length", lengths, 0, length), [batch, 1]);
    const live = ends ? [iota([length, 1, 1], 0).less(ends)] : [];
    const runs = reversed.map((reverse, d) => {
      const biases = b && reshape(entry(b, d), [2, width]);
      const { bias, step } = cell.make({
        node,
        hidden,
        // Take these views inside the loop. Outside it, they would be copied at each call instead of being packed once.
        recur: (h, first = 0, gates = cell.gates) =>
          product(h, gatesOf(entry(r, d).T, hidden, first, gates), "state", d),
        biases: biases && [entry(biases, 0), entry(biases, 1)],
        peepholes: p && entry(p, d),
        activations: activations.slice(d * cell.activations.length),
        clip: (sum) => (limit === Infinity ? sum : sum.clip(-limit, limit)),
      });
      const projected = product(x, entry(w, d).T, "input", d);
      const initial = given.map((state) =>
        broadcast(state ? entry(state, d) : np.zeros([], { dtype: x.dtype }), [batch, hidden]),
      );
      const [last, y] = scanOverTime(step, initial, [bias ? projected.add(bias) : projected, ...live], reverse);
      // As in ONNX Runtime, the final state of an empty sequence is zero, whatever its initial state.
      return { y, last: ends ? last.map((state) => np.where(ends.greater(0), state, 0)) : last };
    });
    const outputs = runs.map((run) => run.y);
    const y = node.hasOutput(0) ? stacked(outputs, 1) : undefined;
    const finalStates = (i: number): Tensor[] => runs.map((run) => run.last[i]);
    const last = given.map((_, i) => stacked(finalStates(i), layout));
    return [y && layout ? y.transpose(2, 0, 1, 3) : y, ...last];
  };

/** An LSTM with 8-bit weights, stored transposed, whose operands are quantized anew for each product. */
const dynamicQuantizeLstm: OnnxOp = ([x, w, r, ...rest], node) => {
  const product: Product = (operand, matrix, of, d) => {
    const [scale, zero] = rest.slice(of === "input" ? 5 : 7).map((parameter) => parameter && entry(parameter, d));
    return dynamicProduct(operand, { values: matrix, scale, zero });
  };
  return recurrent(LSTM, product)([x, np.swapaxes(w, 1, 2), np.swapaxes(r, 1, 2), ...rest], node);
};

const RECURRENT_ATTRIBUTES = [
  "activation_alpha",
  "activation_beta",
  "activations",
  "clip",
  "direction",
  "hidden_size",
  "layout",
];

export const RECURRENT: OnnxOps = {
  GRU: {
    opsets: [1, 29],
    attributes: [...RECURRENT_ATTRIBUTES, "linear_before_reset"],
    // Every output is always given.
    ignoredAttributes: ["output_sequence"],
    requiredInputs: [0, 1, 2],
    run: recurrent(GRU),
  },
  LSTM: {
    opsets: [1, 29],
    attributes: [...RECURRENT_ATTRIBUTES, "input_forget"],
    // Every output is always given.
    ignoredAttributes: ["output_sequence"],
    requiredInputs: [0, 1, 2],
    run: recurrent(LSTM),
  },
  RNN: {
    opsets: [1, 29],
    attributes: RECURRENT_ATTRIBUTES,
    // Every output is always given.
    ignoredAttributes: ["output_sequence"],
    requiredInputs: [0, 1, 2],
    run: recurrent(RNN),
  },
  "com.microsoft.DynamicQuantizeLSTM": {
    opsets: [1, 1],
    attributes: [...RECURRENT_ATTRIBUTES, "input_forget"],
    requiredInputs: [0, 1, 2, 8, 10],
    run: dynamicQuantizeLstm,
  },
};
