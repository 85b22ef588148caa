import { attribute } from "../../../ir/attributes.ts";
import { fail } from "../../../ir/location.ts";
import type { ExprBuilder } from "../../../loops/builder.ts";
import type { Expr } from "../../../loops/expr.ts";
import { primitive } from "../../primitive.ts";
import { batchPointwise } from "../../rules/batching.ts";
import { pointwise } from "../../rules/elementwise.ts";
import { broadcastShapes, commonDType } from "../../rules/operands.ts";
import { allocate, broadcastData } from "../../rules/strided.ts";

// Threefry-2x32 with 20 rounds, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".

/** The rotations of five groups of four rounds. A part of the key is added after each group. */
const ROTATIONS = [0, 1, 0, 1, 0].map((group) => (group === 0 ? [13, 15, 26, 6] : [17, 29, 16, 24]));
const KEY_PARITY = 0x1bd11bda;

/** Which of the cipher's two output words is the result. */
export type ThreefryWord = "first" | "second" | "xor";

function encrypt(first: number, second: number, counter: number, word: ThreefryWord): number {
  const key = [first, second, first ^ second ^ KEY_PARITY];
  let x = first | 0;
  let y = (counter + second) | 0;
  for (let group = 1; group <= ROTATIONS.length; group++) {
    for (const rotation of ROTATIONS[group - 1]) {
      x = (x + y) | 0;
      y = x ^ ((y << rotation) | (y >>> (32 - rotation)));
    }
    x = (x + key[group % 3]) | 0;
    y = (y + key[(group + 1) % 3] + group) | 0;
  }
  if (word === "xor") return x ^ y;
  return word === "first" ? x : y;
}

function lowerRounds(k: ExprBuilder, [first, second, counter]: Expr[], word: ThreefryWord): Expr {
  const key = [first, second, k.xor(k.xor(first, second), KEY_PARITY)];
  let x = first;
  let y = k.add(counter, second);
  for (const [done, rotations] of ROTATIONS.entries()) {
    for (const rotation of rotations) {
      x = k.add(x, y);
      y = k.xor(x, k.or(k.shl(y, rotation), k.shr(y, 32 - rotation)));
    }
    x = k.add(x, key[(done + 1) % 3]);
    y = k.add(y, k.add(key[(done + 2) % 3], done + 1));
  }
  if (word === "xor") return k.xor(x, y);
  return word === "first" ? x : y;
}

/** Encrypts the block `(0, counter)`. The operands are the two words of the key and the counter, and they broadcast. */
export const threefry = primitive<{ word: ThreefryWord }>({
  name: "threefry",
  arity: 3,
  attributes: { word: attribute.oneOf("first", "second", "xor") },
  infer: (inputs, _, sizes) => {
    const dtype = commonDType("threefry", inputs);
    if (dtype !== "uint32") fail("dtype-mismatch", `threefry needs uint32 operands, but got ${dtype}.`);
    const shapes = inputs.map((input) => input.shape);
    return { dtype, shape: broadcastShapes("threefry", shapes, sizes) };
  },
  evaluate: (inputs, { word }, output) => {
    const [first, second, counter] = inputs.map((input) => broadcastData(input, output.shape));
    return allocate(output).map((_, i) => encrypt(first[i], second[i], counter[i], word));
  },
  jvp: null,
  transpose: null,
  batch: batchPointwise("threefry"),
  lower: (op) => pointwise(op, (k, operands) => lowerRounds(k, operands, op.attributes.word)),
});
