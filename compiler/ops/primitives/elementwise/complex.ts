import { joinParts, partOf } from "../../../ir/elements.ts";
import type { Value } from "../../../ir/graph.ts";
import { fail } from "../../../ir/location.ts";
import { formatType } from "../../../ir/types.ts";
import { primitive } from "../../primitive.ts";
import { allBatched, batchPointwise } from "../../rules/batching.ts";
import { shapeMismatch } from "../../rules/operands.ts";

// The library writes complex arithmetic on the real and imaginary parts, using these ops, so it needs no derivative
// rules of its own. Their transposes follow JAX, whose cotangents are not conjugated. The pass LowerComplex removes
// them before fusion.

/** A complex64 tensor from two of float32. */
export const complex = primitive({
  name: "complex",
  arity: 2,
  attributes: {},
  infer: ([re, im], _, sizes) => {
    if (re.dtype !== "float32" || im.dtype !== "float32") {
      fail("dtype-mismatch", `complex needs float32 parts, but got ${re.dtype} and ${im.dtype}.`);
    }
    if (!sizes.sameShape(re.shape, im.shape)) shapeMismatch("complex", "parts of one shape", [re.shape, im.shape]);
    return { dtype: "complex64", shape: re.shape };
  },
  evaluate: ([re, im]) => joinParts(re.data, im.data),
  jvp: "linear",
  transpose: (b, { inputs: [re, im], cotangent }) => [
    re ? undefined : b.op("real", [cotangent]),
    im ? undefined : b.neg(b.op("imag", [cotangent])),
  ],
  batch: (b, op) => b.op("complex", allBatched(b, op)),
  lower: null,
});

const part = (name: "real" | "imag") =>
  primitive({
    name,
    arity: 1,
    complex: "whole",
    attributes: {},
    infer: ([x]) => {
      if (x.dtype !== "complex64") fail("dtype-mismatch", `${name} needs complex64, but got ${formatType(x)}.`);
      return { dtype: "float32", shape: x.shape };
    },
    evaluate: ([x]) => partOf(x, name === "real" ? 0 : 1).data,
    jvp: "linear",
    transpose: (b, { cotangent }): Value[] => {
      const zeros = b.zeros(cotangent.type);
      return [b.op("complex", name === "real" ? [cotangent, zeros] : [zeros, b.neg(cotangent)])];
    },
    batch: batchPointwise(name),
    lower: null,
  });

export const real = part("real");
export const imag = part("imag");
