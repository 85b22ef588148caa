const SCALE = 2 * Math.sqrt(2 / Math.PI);

/** The tanh form of GELU is also x · sigmoid(x · (linear + cubic · x²)), which takes fewer operations. */
export const SIGMOID_GELU = { linear: SCALE, cubic: SCALE * 0.044715 };
