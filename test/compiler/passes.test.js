import { parseIR } from "tracefuse";
import { expect, test } from "vitest";
import { optimize } from "../../compiler/passes/pipeline.ts";
import { jvpGraph } from "../../compiler/transforms/index.ts";
import { expectFailure } from "../support/errors.js";

/** A function of `%x: f32[n, 2]` whose result has that type too. */
const parse = (body) => parseIR(`tracefuse-ir 1\nfunc @f(%x: f32[n, 2]) -> f32[n, 2] {${body}\n}`);
const lines = (text) => text.trim().split(/\s*\n\s*/);
const optimized = (body, options = {}) => lines(String(optimize(parse(body), options))).slice(2, -1);

const CASES = [
  {
    name: "a literal of a static shape becomes a const, and one of a symbolic shape stays",
    before: `
      %0 = arith.constant [1, 2] : f32[2]
      %1 = arith.constant 3 : f32[n, 2]
      %2 = add %0, %1 : f32[n, 2]
      return %2`,
    after: `
      %0 = const [1, 2] : f32[2]
      %1 = arith.constant 3 : f32[n, 2]
      %2 = add %0, %1 : f32[n, 2]
      return %2`,
  },
  {
    name: "stop_gradient goes, in regions too",
    before: `
      %0 = composite "outer" %x : f32[n, 2]
        region(%1: f32[n, 2]) {
          %2 = stop_gradient %1 : f32[n, 2]
          return %2
        }
      %3 = stop_gradient %0 : f32[n, 2]
      return %3`,
    after: `
      %0 = composite "outer" %x : f32[n, 2]
        region(%1: f32[n, 2]) {
          return %1
        }
      return %0`,
  },
  {
    name: "checks are neither merged nor dropped, even when unused or of a constant",
    before: `
      %0 = check_numerics %x {message = "a"} : f32[n, 2]
      %1 = check_numerics %x {message = "a"} : f32[n, 2]
      %2 = const NaN : f32[]
      %3 = check_numerics %2 {message = "b"} : f32[]
      return %x`,
  },
  {
    name: "removeChecks drops them",
    options: { removeChecks: true },
    before: `
      %0 = check_numerics %x {message = "a"} : f32[n, 2]
      return %0`,
    after: "return %x",
  },
  {
    name: "constants fold, through views too",
    before: `
      %0 = arith.constant [1, 2, 3, 4] : f32[2, 2]
      %1 = transpose %0 {order = [1, 0]} : f32[2, 2]
      %2 = reduce_sum %1 {axes = [0]} : f32[2]
      %3 = mul %x, %2 : f32[n, 2]
      return %3`,
    after: `
      %0 = const [3, 7] : f32[2]
      %1 = mul %x, %0 : f32[n, 2]
      return %1`,
  },
  {
    name: "equal ops merge and dead ones go",
    before: `
      %0 = exp %x : f32[n, 2]
      %1 = exp %x : f32[n, 2]
      %2 = log %1 : f32[n, 2]
      %3 = add %0, %1 : f32[n, 2]
      return %3`,
    after: `
      %0 = exp %x : f32[n, 2]
      %1 = add %0, %0 : f32[n, 2]
      return %1`,
  },
  {
    name: "exact identities and views that cancel go",
    before: `
      %one = const 1 : f32[]
      %0 = mul %one, %x : f32[n, 2]
      %1 = transpose %0 {order = [1, 0]} : f32[2, n]
      %2 = transpose %1 {order = [1, 0]} : f32[n, 2]
      %3 = reshape %2 {shape = [2*n]} : f32[2*n]
      %4 = reshape %3 {shape = [n, 2]} : f32[n, 2]
      %5 = neg %4 : f32[n, 2]
      %6 = neg %5 : f32[n, 2]
      %four = const 4 : f32[]
      %7 = div %6, %four : f32[n, 2]
      return %7`,
    after: `
      %0 = const 0.25 : f32[]
      %1 = mul %x, %0 : f32[n, 2]
      return %1`,
  },
  {
    name: "inexact rewrites are not made, and 0 is not merged with -0",
    before: `
      %0 = const 0 : f32[]
      %1 = add %x, %0 : f32[n, 2]
      %2 = const -0 : f32[]
      %3 = mul %1, %2 : f32[n, 2]
      %4 = const 1e+30 : f32[]
      %5 = mul %3, %4 : f32[n, 2]
      %6 = mul %5, %4 : f32[n, 2]
      %7 = div %6, %4 : f32[n, 2]
      return %7`,
  },
];

test.each(CASES)("$name", ({ before, after = before, options }) => {
  expect(optimized(before, options)).toEqual(lines(after));
});

test("an optimized graph cannot be differentiated, even after a trip through text", () => {
  const graph = parseIR(String(optimize(parse("\nreturn %x"), {})));
  expectFailure(() => jvpGraph(graph, [true]), "not-differentiable", "stopGradient");
});
