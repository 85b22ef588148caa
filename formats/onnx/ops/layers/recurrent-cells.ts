import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { narrow } from "../../../../library/primitives/views.ts";
import type { OnnxNode } from "../node.ts";
import type { Activation } from "./gate-activations.ts";

/** One direction of a recurrent layer. */
export interface Layer {
  readonly node: OnnxNode;
  readonly hidden: number;
  /** The product of a state with the recurrent weights: all of them, or those of `count` gates from the `first` on. */
  readonly recur: (state: Tensor, first?: number, count?: number) => Tensor;
  /** That of the input, and that of the recurrence. */
  readonly biases?: readonly [Tensor, Tensor];
  readonly peepholes?: Tensor;
  readonly activations: readonly Activation[];
  readonly clip: Activation;
}

export interface Cell {
  readonly gates: number;
  readonly states: number;
  readonly activations: readonly string[];
  /** What is added to the projected inputs before the loop, and the next states from one row of that sum. */
  make(layer: Layer): { bias?: Tensor; step(projected: Tensor, states: Tensor[]): Tensor[] };
}

/** `count` gates along the last axis, from the `first` on. */
export const gatesOf = (x: Tensor, hidden: number, first: number, count = 1): Tensor =>
  narrow(x, x.ndim - 1, first * hidden, count * hidden);

export const RNN: Cell = {
  gates: 1,
  states: 1,
  activations: ["Tanh"],
  make: ({ recur, biases, activations: [f], clip }) => ({
    bias: biases?.[0].add(biases[1]),
    step: (x, [h]) => [f(clip(x.add(recur(h))))],
  }),
};

export const GRU: Cell = {
  gates: 3,
  states: 1,
  activations: ["Sigmoid", "Tanh"],
  make({ node, hidden, recur, biases, activations: [f, g], clip }) {
    const gate = (x: Tensor, i: number): Tensor => gatesOf(x, hidden, i);
    const resetsLast = node.int("linear_before_reset", 0) !== 0;
    const step = (x: Tensor, [h]: Tensor[]): Tensor[] => {
      // Where the state is reset before its product, that product has to wait for the other.
      const product = resetsLast ? recur(h) : recur(h, 0, 2);
      const fed = resetsLast && biases ? product.add(biases[1]) : product;
      const [update, reset] = [0, 1].map((i) => f(clip(gate(x, i).add(gate(fed, i)))));
      const kept = resetsLast ? reset.mul(gate(fed, 2)) : recur(reset.mul(h), 2, 1);
      const candidate = g(clip(gate(x, 2).add(kept)));
      return [np.subtract(1, update).mul(candidate).add(update.mul(h))];
    };
    return { bias: resetsLast ? biases?.[0] : biases?.[0].add(biases[1]), step };
  },
};

export const LSTM: Cell = {
  gates: 4,
  states: 2,
  activations: ["Sigmoid", "Tanh", "Tanh"],
  make: ({ node, hidden, recur, biases, peepholes, activations: [f, g, squash], clip }) => ({
    bias: biases?.[0].add(biases[1]),
    step(x, [h, c]) {
      const sums = x.add(recur(h));
      const gate = (i: number, cell: Tensor): Tensor => {
        const sum = gatesOf(sums, hidden, i);
        return f(clip(peepholes ? sum.add(gatesOf(peepholes, hidden, i).mul(cell)) : sum));
      };
      const input = gate(0, c);
      const forget = node.int("input_forget", 0) ? np.subtract(1, input) : gate(2, c);
      const next = forget.mul(c).add(input.mul(g(clip(gatesOf(sums, hidden, 3)))));
      return [gate(1, next).mul(squash(next)), next];
    },
  }),
};
