import { threefryRounds } from "../../threefry.ts";
import { pointwise } from "./elementwise.ts";

/** The rounds are written out as ops, because the bits of `rng_bit_generator` differ between devices. */
export const threefry = pointwise<{ word: string }>((b, inputs, { attributes: { word } }) =>
  threefryRounds(inputs, word, {
    add: (x, y) => b.map("add", x, y),
    xor: (x, y) => b.map("xor", x, y),
    rotateLeft: (x, bits) => b.map("or", b.map("shift_left", x, bits), b.map("shift_right_logical", x, 32 - bits)),
  }),
);
