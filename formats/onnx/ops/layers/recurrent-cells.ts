import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { narrow } from "../../../../library/primitives/views.ts";
import type { OnnxNode } from "../node.ts";
import type { Activation } from "./gate-activations.ts";

/** One direction of a recurrent layer. */
export interface Layer {
  readonly node: OnnxNode;
  readonly hidden: number;
  /** Multiplies a state by the recurrent weights: all of them, or those of `count` gates starting at `first`. */
  readonly recur: (state: Tensor, first?: number, count?: number) => Tensor;
  /** The input bias and the recurrent bias. */
  readonly biases?: readonly [Tensor, Tensor];
  readonly peepholes?: Tensor;
  readonly activations: readonly Activation[];
  readonly clip: Activation;
}

export interface Cell {
  readonly gates: number;
  readonly states: number;
  readonly activations: readonly string[];
  /** Returns the bias to add to the projected inputs before the loop, and the function for one time step. */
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
      // If the reset gate is applied before the matmul, the candidate needs a second matmul after the gates'.
      const product = resetsLast ? recur(h) : recur(h, 0, 2);
      const fed = resetsLast && biases ? product.add(biases[1]) : product;
      const update = f(clip(gate(x, 0).add(gate(fed, 0))));
      const reset = f(clip(gate(x, 1).add(gate(fed, 1))));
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
