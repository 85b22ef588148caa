/** The operations that a transform is written with. */
export interface TransformOps<T> {
  add(a: T, b: T): T;
  sub(a: T, b: T): T;
  /** `factor * a + b`, or the product alone. */
  scale(factor: number, a: T, b?: T): T;
}

export type Transform = <T>(arithmetic: TransformOps<T>, values: readonly T[]) => T[];

/**
 * Winograd's F(side, 3): `side` results of a 3-tap filter are `output(weights · taps ⊙ input(values))`, with `side + 2`
 * multiplications. In two dimensions each transform runs down the columns and then along the rows.
 */
export interface WinogradForm {
  readonly side: number;
  readonly input: Transform;
  readonly weights: readonly (readonly number[])[];
  readonly output: Transform;
  /**
   * Rounding errors grow with the depth of a sum. Past this many channels they could reach 2e-5 of a typical result.
   */
  readonly maxChannels: number;
}

export const TAPS = 3;

/** At the points 0, ±1 and ∞. */
export const TWO_BY_TWO: WinogradForm = {
  side: 2,
  maxChannels: Infinity,
  input: ({ add, sub }, [d0, d1, d2, d3]) => [sub(d0, d2), add(d1, d2), sub(d2, d1), sub(d3, d1)],
  weights: [
    [1, 0, 0],
    [0.5, 0.5, 0.5],
    [0.5, -0.5, 0.5],
    [0, 0, 1],
  ],
  output: ({ add, sub }, [m0, m1, m2, m3]) => [add(m0, add(m1, m2)), add(sub(m1, m2), m3)],
};

// The worst pixel of a tile rounds a quarter as much at these points as at the usual 1 and 2. Their powers are exact in
// float32.
const P = 11 / 16;
const Q = 23 / 16;

const weightsAt = (point: number, other: number): number[] =>
  [1, point, point ** 2].map((power) => power / (2 * point ** 2 * (point ** 2 - other ** 2)));

/** At the points 0, ±P, ±Q and ∞. */
export const FOUR_BY_FOUR: WinogradForm = {
  side: 4,
  maxChannels: 128,
  input: ({ scale }, d) => {
    const end = (i: number) => scale((P * Q) ** 2, d[i], scale(-(P ** 2 + Q ** 2), d[i + 2], d[i + 4]));
    const pair = (point: number, other: number) => {
      const odd = scale(-(other ** 2), d[1], d[3]);
      const even = scale(-(other ** 2), d[2], d[4]);
      return [scale(point, odd, even), scale(-point, odd, even)];
    };
    return [end(0), ...pair(P, Q), ...pair(Q, P), end(1)];
  },
  weights: [[(P * Q) ** -2, 0, 0], weightsAt(P, Q), weightsAt(-P, Q), weightsAt(Q, P), weightsAt(-Q, P), [0, 0, 1]],
  output: ({ add, sub, scale }, [m0, m1, m2, m3, m4, m5]) => {
    const evenP = add(m1, m2);
    const oddP = sub(m1, m2);
    const evenQ = add(m3, m4);
    const oddQ = sub(m3, m4);
    return [
      add(add(m0, evenQ), evenP),
      scale(P, oddP, scale(Q, oddQ)),
      scale(P ** 2, evenP, scale(Q ** 2, evenQ)),
      scale(P ** 3, oddP, scale(Q ** 3, oddQ, m5)),
    ];
  },
};
