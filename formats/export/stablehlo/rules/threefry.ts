import { pointwise } from "./elementwise.ts";

const ROTATIONS = [
  [13, 15, 26, 6],
  [17, 29, 16, 24],
];
const GROUPS = 5;
const KEY_PARITY = 0x1bd11bda;

/** The rounds are spelled out, because the bits of `rng_bit_generator` differ from one device to another. */
export const threefry = pointwise<{ word: string }>((b, [first, second, counter], { attributes: { word } }) => {
  const key = [first, second, b.map("xor", b.map("xor", first, second), KEY_PARITY)];
  let [x, y] = [first, b.map("add", counter, second)];
  for (let group = 1; group <= GROUPS; group++) {
    for (const bits of ROTATIONS[(group - 1) % 2]) {
      x = b.map("add", x, y);
      y = b.map("xor", x, b.map("or", b.map("shift_left", y, bits), b.map("shift_right_logical", y, 32 - bits)));
    }
    x = b.map("add", x, key[group % 3]);
    y = b.map("add", y, b.map("add", key[(group + 1) % 3], group));
  }
  return word === "first" ? x : word === "second" ? y : b.map("xor", x, y);
});
