import { DTYPES, elementsOf, isInexact, storedLength } from "./tracefuse.js";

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

const small = (rng) => rng.between(-3, 3);
const centred = (rng) => 4 * rng.random() - 2;

/** Whole numbers and quarters give exact sums and many ties. The others round. */
const FLOATS = [
  small,
  small,
  (rng) => rng.between(-12, 12) / 4,
  centred,
  centred,
  (rng) => 0.05 + 0.9 * rng.random(),
  (rng) => centred(rng) * 10 ** rng.between(-4, 4),
  (rng) => (rng.chance(0.15) ? rng.pick(FLOAT_EDGES) : centred(rng)),
];

const anyBits = (rng) => (BigInt(rng.below(2 ** 32)) << 32n) | BigInt(rng.below(2 ** 32));

function integerEdge(rng, dtype) {
  const bits = BigInt(DTYPES[dtype].bits);
  return rng.pick([0n, bits, 1n << (bits - 1n), 1n << (bits / 2n)]) + BigInt(rng.between(-1, 1));
}

const INTEGERS = [
  small,
  small,
  (rng) => rng.below(5),
  (rng) => rng.between(-40, 40),
  anyBits,
  (rng, dtype) => (rng.chance(0.4) ? integerEdge(rng, dtype) : small(rng)),
];

/** Random data of a type, each element from `draw` or else from one of the usual distributions. */
export function randomData(rng, dtype, shape, draw) {
  const element = draw ?? (dtype === "bool" ? () => rng.below(2) : rng.pick(isInexact(dtype) ? FLOATS : INTEGERS));
  const wrap = (value) => {
    if (dtype === "int64") return BigInt.asIntN(64, BigInt(value));
    return typeof value === "bigint" ? Number(BigInt.asIntN(32, value)) : value;
  };
  const values = Array.from({ length: storedLength(dtype, shape) }, () => wrap(element(rng, dtype)));
  return { dtype, shape, data: elementsOf(dtype === "complex64" ? "float32" : dtype, values) };
}
