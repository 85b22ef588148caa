import { jit, np } from "tracefuse";
import { expect, test } from "vitest";

test.each([
  [2, 500_001, 3],
  [2, 500_001, 4],
  [6, 35, 40],
])("a [%i, %i] matrix is transposed and flattened %i times", (rows, columns, rounds) => {
  const shuffle = (x) => x.reshape(rows, columns).T.ravel();
  let wanted = Int32Array.from({ length: rows * columns }, (_, i) => i);
  const got = jit((x) => Array.from({ length: rounds }).reduce(shuffle, x))(np.array(wanted)).data();
  for (let round = 0; round < rounds; round++) {
    wanted = wanted.map((_, i, old) => old[(i % rows) * columns + Math.floor(i / rows)]);
  }
  expect(got.findIndex((value, i) => value !== wanted[i])).toBe(-1);
});
