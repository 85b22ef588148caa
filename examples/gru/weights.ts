// A real effect would read trained weights from a file. These stand in for them: fixed, small and irregular.

export const HIDDEN = 8;

const fill = (length: number, seed: number, scale: number): Float32Array =>
  Float32Array.from({ length }, (_, i) => scale * Math.sin(seed + i * i));

/** The weights of a GRU with one input, laid out as in PyTorch: the reset gate, the update gate, then the candidate. */
export const weights = {
  input: fill(3 * HIDDEN, 1, 2),
  inputBias: fill(3 * HIDDEN, 2, 0.2),
  /** `[3 * HIDDEN, HIDDEN]`, row-major. */
  recurrent: fill(3 * HIDDEN * HIDDEN, 3, 0.5),
  recurrentBias: fill(3 * HIDDEN, 4, 0.2),
  output: fill(HIDDEN, 5, 0.4),
};
