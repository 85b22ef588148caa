import { compile, lax, np, spec } from "tracefuse";
import { expect, test } from "vitest";
import { DTYPES } from "../../compiler/ir/dtype.ts";
import { loadFiles } from "../support/artefacts.js";

// Only an artefact goes through Binaryen's optimiser, which folds a load and the conversions after it into one instruction.

const INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"];
const ALL = [...INTEGERS, "float16", "bfloat16", "float32", "float64"];
const VALUES = [-1, -0, 0, 1, -128, 127, 200, 255, -32768, 40000, 65535, -(2 ** 31), 3e9, 2 ** 32 - 1, -3.5, 1e18];

const sample = (dtype) =>
  INTEGERS.includes(dtype)
    ? np.array(BigInt64Array.from(VALUES.map(Math.trunc), BigInt)).astype(dtype)
    : np.array(VALUES, { dtype: "float64" }).astype(dtype);

test.each(ALL)("%s, converted or reread and then converted, is in an artefact what it is eagerly", async (dtype) => {
  const firstSteps = [
    ...ALL.map((middle) => (x) => x.astype(middle)),
    ...ALL.filter((middle) => DTYPES[middle].bits === DTYPES[dtype].bits).map(
      (middle) => (x) => lax.bitcastConvertType(x, middle),
    ),
  ];
  for (const first of firstSteps) {
    // Each result has an input of its own, so that its load has one reader.
    const chains = (xs) => ALL.map((last, i) => first(xs[i]).astype(last));
    const model = await loadFiles(await compile(chains, [ALL.map(() => spec(dtype, [VALUES.length]))]));
    const x = sample(dtype);
    const got = model.chains(ALL.map(() => x.data()));
    expect(got.map(({ data }) => data)).toEqual(chains(ALL.map(() => x)).map((result) => result.data()));
  }
});
