import fc from "fast-check";
import { checkNumerics, compile, Graph, namedScope, nn, np, parseIR, spec, TracefuseError, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import {
  addDims,
  floorDivDims,
  maxDim,
  minDim,
  mulDims,
  namedDim,
  subDims,
  substituteDim,
} from "../../compiler/ir/dim.ts";
import { verify } from "../../compiler/ir/verifier.ts";
import { dialect } from "../../compiler/ops/index.ts";
import { loadFiles } from "../support/artefacts.js";
import { expectFailure } from "../support/errors.js";

const f32 = (...shape) => spec("float32", shape);
const withoutLocations = (graph) => String(graph).replace(/ loc\(.*\)/g, "");
const text = (...lines) => `tracefuse-ir 1\nfunc @f(%x: f32[n, 3]) -> f32[n, 3] {\n${lines.join("\n")}\n}\n`;

describe("IR text", () => {
  test("reads like the program", () => {
    const scale = (x) => namedScope("encoder", () => nn.relu(nn.relu(x).mul(0.1)));
    expect(withoutLocations(trace(scale, [f32("batch", 2)]))).toBe(`tracefuse-ir 1
func @scale(%x: f32[batch, 2]) -> f32[batch, 2] {
  %0 = composite "relu" %x : f32[batch, 2] name("encoder/relu")
    region(%1: f32[batch, 2]) {
      %2 = arith.constant 0 : f32[]
      %3 = max %1, %2 : f32[batch, 2]
      return %3
    }
  %4 = arith.constant 0.1 : f32[] name("encoder/arith.constant")
  %5 = mul %0, %4 : f32[batch, 2] name("encoder/mul")
  %6 = composite "relu" %5 : f32[batch, 2] name("encoder/relu_1")
    region(%7: f32[batch, 2]) {
      %8 = arith.constant 0 : f32[]
      %9 = max %7, %8 : f32[batch, 2]
      return %9
    }
  return %6
}
`);
  });

  test("gives the user's line for each op", () => {
    const line = Number(/ir\.test\.js:(\d+)/.exec(new Error().stack)[1]);
    expect(String(trace((x) => x.exp(), [f32(2)]))).toContain(`loc(ir.test.js:${line + 1}:`);
  });

  test("keeps trees, conditions, odd names and every kind of value", async () => {
    const odd = np.array([Number.NaN, -0, Infinity, -Infinity, 1e-45, 3.4028235e38, 0.1]);
    const f = ({ "a b": a, list }, rate) => ({
      sum: namedScope('we"ird/\n*/', () => checkNumerics(a.add(list[0]), 'say "hi"\n').mul(rate)),
      rest: [odd.mul(1), null, np.array([true, false]), np.array([-5], { dtype: "int8" })],
    });
    const graph = trace(f, [{ "a b": f32("min"), list: [f32("p2o.size")] }, 0.5]);
    const parsed = parseIR(String(graph));
    expect(String(parsed)).toBe(String(graph));
    expect(String(graph)).toContain('require $"min" == $"p2o.size"');
    const model = await loadFiles(await compile(parsed));
    const { sum, rest } = model.f({ "a b": Float32Array.of(1, 2), list: [Float32Array.of(3, 4)] }, 2);
    expect([...sum.data]).toEqual([8, 12]);
    expect(rest.map((result) => result && [...result.data])).toEqual([[...odd.data()], null, [1, 0], [-5]]);
  });

  test("names constants of more than 1,024 values, and needs them back", () => {
    const [small, large] = [1024, 1025].map((length) => np.arange(length).astype("float32"));
    const graph = trace((x) => [x.add(small), x.add(large)], [f32()]);
    expect(String(graph)).toMatch(/arith\.constant \[0, 1, .* 1023\] : f32\[1024\]/);
    expect(String(graph)).toContain("const @weights.0 : f32[1025]");
    expect(String(parseIR(String(graph), { weights: { "weights.0": large } }))).toBe(String(graph));
    expectFailure(() => parseIR(String(graph)), "invalid-ir", "@weights.0 was not supplied");
    expectFailure(
      () => parseIR(String(graph), { weights: { "weights.0": small } }),
      "invalid-ir",
      "should be f32[1025]",
    );
  });

  test("reads the same with a byte-order mark, CRLF and comments", () => {
    const clean = text("  %0 = exp %x : f32[n, 3]", "  return %0");
    const saved = `\ufeff${clean.replace("  return", "  // done\n\n\treturn").replaceAll("\n", " \r\n")}`;
    expect(String(parseIR(saved))).toBe(clean);
  });

  test.each([
    ["", 1, 1, "version line"],
    ["tracefuse-ir 2", 1, 14, "version 2"],
    [text("  %0 = exp %y : f32[n, 3]"), 3, 12, "%y is not defined"],
    [text("  %0 = frob %x : f32[n, 3]"), 3, 8, 'no op named "frob"'],
    [text("  %x = exp %x : f32[n, 3]"), 3, 3, "defined twice"],
    [text("  %0 = exp %x : f32[n, 4]"), 3, 3, "exp gives f32[n, 3]"],
    [text("  %0 = exp %x f32[n, 3]"), 3, 15, 'Expected ":"'],
    [text("  %0 = add %x : f32[n, 3]"), 3, 3, "takes 2 operands"],
    [text("  %0 = transpose %x {order = [0, 0]} : f32[n, 3]"), 3, 3, "distinct axes"],
    [text('  %0 = reduce_sum %x {axes = "all"} : f32[]'), 3, 3, "must be a list"],
    [text("  %0 = const [1, 2] : f32[3]"), 3, 3, "needs 3 values"],
    [text("  %0 = const 1.5 : i32[]"), 3, 3, "not a value of int32"],
    [text("  %0 = exp %x : f32[n, 3]"), 4, 1, '"return"'],
    [text("  return"), 2, 1, "returns nothing"],
    [text(`  %0 = exp %x {a = ${"[".repeat(100000)}`), 3, 219, "nest at most", "limit-exceeded"],
  ])("says where malformed text goes wrong (%#)", (source, line, column, message, code = "invalid-ir") => {
    const { position } = expectFailure(() => parseIR(source, { file: "bad.ir" }), code, message);
    expect(position).toEqual({ file: "bad.ir", line, column });
  });

  test("gives a graph or a coded error for any small change to a valid text", () => {
    const f = (x, i) => nn.softmax(nn.maxPool(x, [2]).get(i).at(0).add(1)).matmul(x.get(0).T);
    const source = String(trace(f, [f32("n", 4, 3), spec("int32", [2])]));
    const edit = fc.tuple(
      fc.nat(source.length),
      fc.nat(3),
      fc.constantFrom(...'0179-+*%[]{}(),:"= \nnx$@'.split(""), ""),
    );
    const property = fc.property(edit, ([at, removed, inserted]) => {
      try {
        return parseIR(source.slice(0, at) + inserted + source.slice(at + removed)) instanceof Graph;
      } catch (error) {
        return error instanceof TracefuseError && error.code === "invalid-ir";
      }
    });
    fc.assert(property, { seed: 1, numRuns: 1500 });
  });
});

describe("the verifier", () => {
  const graph = trace((x, y) => x.add(y).exp(), [f32("a"), f32("b")]);

  test("rejects a use before its definition", () => {
    const swapped = new Graph({ ...graph, operations: graph.operations.toReversed() });
    expectFailure(() => verify(swapped, dialect), "invalid-ir", "not defined before");
  });

  test("rejects a condition that is relied on but not stated", () => {
    expectFailure(() => verify(new Graph({ ...graph, conditions: [] }), dialect), "invalid-ir", "a == b");
  });
});

describe("symbolic sizes", () => {
  test("simplify without changing their value", () => {
    const operations = [
      [addDims, (a, b) => a + b],
      [subDims, (a, b) => a - b],
      [mulDims, (a, b) => a * b],
      [minDim, Math.min],
      [maxDim, Math.max],
      [(a) => floorDivDims(a, 3), (a) => Math.floor(a / 3)],
    ];
    const steps = fc.array(fc.tuple(fc.constantFrom(...operations), fc.nat(), fc.nat()), { maxLength: 5 });
    const property = fc.property(fc.nat(6), fc.nat(6), steps, (m, n, program) => {
      const values = [
        [namedDim("m"), m],
        [namedDim("n"), n],
        [2, 2],
        [-1, -1],
      ];
      for (const [[symbolic, plain], i, j] of program) {
        const a = values[i % values.length];
        const b = values[j % values.length];
        values.push([symbolic(a[0], b[0]), plain(a[1], b[1])]);
      }
      return values.every(([dim, value]) => substituteDim(dim, (name) => ({ m, n })[name]) === value);
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });

  test("work as sizes and as scalars, and refuse JavaScript's arithmetic", async () => {
    const f = (x) => x.reshape([x.shape[0].mul(2), -1]).div(x.shape[0]);
    const model = await loadFiles(await compile(f, [f32("n", 2)]));
    expect(model.f(Float32Array.of(2, 4, 6, 8))).toEqual({
      dtype: "float32",
      shape: [4, 1],
      data: Float32Array.of(1, 2, 3, 4),
    });
    expectFailure(
      () => trace((x) => x.shape[0] * 2, [f32("n")]),
      "not-a-primitive",
      "dim.add, dim.mul or dim.floorDiv",
    );
  });
});
