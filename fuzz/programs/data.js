import { DTYPES, elementsOf, isInexact, storedLength } from "./compiler.js";

const FLOAT_EDGES = [
  0,
  -0,
  1,
  -1,
  0.5,
  2.5,
  NaN,
  Infinity,
  -Infinity,
  1e-40,
  1e-30,
  3e38,
  -3e38,
  65504,
  2 ** 31,
  89,
  -104,
];

const small = (dice) => dice.between(-3, 3);
const centred = (dice) => 4 * dice.random() - 2;

/** Whole numbers and quarters give exact sums and many ties. The others round. */
const FLOATS = [
  small,
  small,
  (dice) => dice.between(-12, 12) / 4,
  centred,
  centred,
  (dice) => 0.05 + 0.9 * dice.random(),
  (dice) => centred(dice) * 10 ** dice.between(-4, 4),
  (dice) => (dice.chance(0.15) ? dice.pick(FLOAT_EDGES) : centred(dice)),
];

const anyBits = (dice) => (BigInt(dice.below(2 ** 32)) << 32n) | BigInt(dice.below(2 ** 32));

function integerEdge(dice, dtype) {
  const bits = BigInt(DTYPES[dtype].bits);
  return dice.pick([0n, bits, 1n << (bits - 1n), 1n << (bits / 2n)]) + BigInt(dice.between(-1, 1));
}

const INTEGERS = [
  small,
  small,
  (dice) => dice.below(5),
  (dice) => dice.between(-40, 40),
  anyBits,
  (dice, dtype) => (dice.chance(0.4) ? integerEdge(dice, dtype) : small(dice)),
];

/** Random data of a type, each element from `draw` or else from one of the usual distributions. */
export function randomData(dice, dtype, shape, draw) {
  const element = draw ?? (dtype === "bool" ? () => dice.below(2) : dice.pick(isInexact(dtype) ? FLOATS : INTEGERS));
  const wrap = (value) => {
    if (dtype === "int64") return BigInt.asIntN(64, BigInt(value));
    return typeof value === "bigint" ? Number(BigInt.asIntN(32, value)) : value;
  };
  const values = Array.from({ length: storedLength(dtype, shape) }, () => wrap(element(dice, dtype)));
  return { dtype, shape, data: elementsOf(dtype === "complex64" ? "float32" : dtype, values) };
}
