import { lax, nn, np, type Tensor } from "tracefuse";
import { HIDDEN, weights } from "./weights.ts";

// An audio effect: a GRU that takes one step for each sample, and whose output is mixed into the signal.
//
//   tracefuse compile examples/gru/effect.ts --carry hidden=hidden --inline --out build/gru

const byGate = (data: Float32Array): Tensor => np.array(data, { shape: [3, HIDDEN] });
const [input, inputBias, recurrentBias] = [weights.input, weights.inputBias, weights.recurrentBias].map(byGate);
const recurrent = np.array(weights.recurrent, { shape: [3, HIDDEN, HIDDEN] });

function step(hidden: Tensor, sample: Tensor): [Tensor, Tensor] {
  const [xReset, xUpdate, xCandidate] = input.mul(sample).add(inputBias);
  const [hReset, hUpdate, hCandidate] = recurrent.mul(hidden).sum({ axis: 2 }).add(recurrentBias);
  const reset = nn.sigmoid(xReset.add(hReset));
  const update = nn.sigmoid(xUpdate.add(hUpdate));
  const candidate = xCandidate.add(reset.mul(hCandidate)).tanh();
  const next = candidate.add(update.mul(hidden.sub(candidate)));
  return [next, next.mul(weights.output).sum()];
}

/** Processes one block of an AudioWorklet. `mix` goes from 0, the dry signal, to 1, the effect alone. */
export function process(hidden: Tensor<"float32", [typeof HIDDEN]>, samples: Tensor<"float32", [128]>, mix: number) {
  const [last, wet] = lax.scan(step, hidden, samples);
  return { hidden: last, samples: samples.add(wet.sub(samples).mul(mix)) };
}
