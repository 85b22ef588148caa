import { jit, np } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { FLOAT, graph, INT64, modelBytes, node, port } from "../support/onnx-graphs.js";

const UINT64 = 13;
const constant = (value) => ({ name: "c", dataType: UINT64, uint64Data: [value] });

/** The model casts `x` to the uint64 `u`, and `r` to its output. */
function load(nodes, value, inputType = INT64) {
  const all = [node("Cast", "x", "u", { to: UINT64 }), ...nodes, node("Cast", "r", "y", { to: INT64 })];
  return loadOnnx(modelBytes(graph([port("x", [1], inputType)], all, "y", [constant(value)])));
}

const input = (value) => ({ x: np.array(BigInt64Array.of(value)) });
const shift = (direction) => ({ direction: { type: 3, s: Buffer.from(direction) } });

test.each([
  ["Add", {}, 2n ** 62n, 5n, 2n ** 62n + 5n],
  ["Mul", {}, 2n ** 62n + 3n, 4n, 12n],
  ["Div", {}, 2n ** 63n - 1n, 10n, (2n ** 63n - 1n) / 10n],
  ["Mod", {}, 2n ** 63n - 1n, 1000n, 807n],
  ["BitShift", shift("RIGHT"), 2n ** 62n, 60n, 4n],
  ["Greater", {}, 2n ** 62n + 1n, 2n ** 62n, 1n],
])("%s is exact", (op, attributes, x, c, expected) => {
  const { call } = load([node(op, "u,c", "r", attributes)], c);
  for (const run of [call, jit(call)]) expect([...run(input(x)).y.data()]).toEqual([expected]);
});

test.each([
  ["Sub", {}, 0n, 1n, "Sub"],
  ["Add", {}, 2n ** 62n, 2n ** 62n, "Add"],
  ["BitShift", shift("LEFT"), 1n, 63n, "BitShift"],
  ["Div", {}, -1n, 2n, "Cast"],
])("a value of 2^63 or more around %s fails the call", (op, attributes, x, c, culprit) => {
  const { call } = load([node("Identity", "u", "v"), node(op, "v,c", "r", attributes)], c);
  for (const run of [call, jit(call)]) expectFailure(() => run(input(x)), "check-failed", `(${culprit}): A uint64`);
});

test("a float of 2^63 or more fails the call", () => {
  const { call } = load([node("Div", "u,c", "r")], 2n, FLOAT);
  expect([...call({ x: np.array([9.5]) }).y.data()]).toEqual([4n]);
  expectFailure(() => jit(call)({ x: np.array([1e19]) }), "check-failed", "2^63");
});

test("what int64 cannot stand for is refused at loading", () => {
  expectFailure(() => load([node("Add", "u,c", "r")], 2n ** 63n), "unsupported-dtype", /"c".*2\^63/);
  expectFailure(() => load([node("ReduceMin", "u", "r")], 0n), "unsupported-dtype", /ReduceMin.*uint64/);
  const bytes = modelBytes(graph([], [node("Identity", "c", "y")], "y", [constant(1n)]));
  expectFailure(() => loadOnnx(bytes), "unsupported-dtype", "output");
});
