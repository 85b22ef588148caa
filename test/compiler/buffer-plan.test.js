import { expect, test } from "vitest";
import { planBuffers } from "../../compiler/kernels/buffers/plan.ts";
import { verifyPlan } from "../../compiler/kernels/buffers/verify.ts";
import { ExprBuilder } from "../../compiler/loops/builder.ts";
import { newBuffer } from "../../compiler/loops/expr.ts";
import { loopsOver } from "../../compiler/loops/index-math.ts";
import { targetNamed } from "../../compiler/target.ts";

const { limits } = targetNamed("wasm");
const [x, y, a, b, c, d] = Array.from({ length: 6 }, () => newBuffer("float32", 8));
const index = newBuffer("int32", 1);
const FIXED = new Map([
  [x, { kind: "input", index: 0 }],
  [index, { kind: "input", index: 1 }],
  [y, { kind: "output", index: 0 }],
]);

/** Stores the sum of `sources` to the first `count` elements of `to`. */
function sum(to, sources, count = 8) {
  const { variables, index } = loopsOver([count]);
  const k = new ExprBuilder(variables);
  const value = sources.map((buffer) => k.load(buffer, index[0])).reduce((p, q) => k.add(p, q));
  const stores = [{ buffer: to, index: index[0], value }];
  return { kind: "map", ops: [], builder: k, outer: variables, inner: [], stores };
}

const copy = (to, from) => sum(to, [from]);
const double = (to, from) => sum(to, [from, from]);
const update = (to, from) => sum(to, [from, from], 2);
const loop = (state, body) => ({ control: "loop", state, repeats: 3, body });
const branch = (...branches) => ({ control: "branch", index, branches });

/** Puts `buffer` where `other` is. */
const overlap = (buffer, other) => (plan) => ({
  locations: new Map(plan.locations).set(buffer, plan.locations.get(other)),
});
const withoutStep = (position) => (plan) => ({ steps: plan.steps.toSpliced(position, 1) });
const both = (f, g) => (plan) => ({ ...f(plan), ...g(plan) });

const DIAMOND = [double(a, x), double(b, x), sum(y, [a, b])];

test.each([
  ["two live buffers in one slot", DIAMOND, overlap(b, a), /needs buffer \d+ .* has overwritten/],
  ["a kernel that writes over what it reads", [double(a, x), double(b, a), double(y, b)], overlap(b, a), /overwritten/],
  ["a temporary in an input", [double(a, x), double(b, x), double(c, b), sum(y, [a, c])], overlap(c, x), /the caller/],
  ["a slot that is too small", DIAMOND, () => ({ slots: [32, 16] }), /does not fit slot 1/],
  [
    "a buffer that only the next trip reads again",
    [double(a, x), double(y, x), loop([y], [sum(b, [a, y]), double(c, b), double(y, c)])],
    overlap(c, a),
    /overwritten/,
  ],
  [
    "a buffer that one branch overwrites",
    [double(a, x), branch([double(b, x)], [double(c, x), double(b, c)]), sum(y, [a, b])],
    overlap(c, a),
    /overwritten/,
  ],
  [
    "a buffer that is overwritten between its pieces",
    [double(a, x), double(b, x), double(c, b), update(a, c), double(y, a)],
    overlap(b, a),
    /overwritten/,
  ],
  [
    "a dropped copy whose source is read after the update",
    [double(a, x), copy(d, a), update(d, x), sum(y, [a, d])],
    both(withoutStep(1), overlap(d, a)),
    /overwritten/,
  ],
  ["a dropped copy between two places", [double(a, x), copy(d, a), sum(y, [a, d])], withoutStep(1), /lie apart/],
  ["a dropped kernel that computes", DIAMOND, withoutStep(0), /is not a copy/],
  [
    "a donated input that is read after its update",
    [double(a, x), copy(y, x), update(y, a), double(b, x), update(y, b)],
    both(withoutStep(1), () => ({ reused: new Map([[y, x]]) })),
    /overwritten/,
  ],
  ["an input that is taken but not donated", DIAMOND, () => ({ reused: new Map([[y, index]]) }), /not donated/],
])("the verifier accepts the plan, and finds %s", (_, steps, plant, message) => {
  const offers = { outputs: [y], allows: (input) => input === x };
  const plan = planBuffers(steps, FIXED, limits, offers);
  const verify = (own) => verifyPlan(steps, [x, index], limits, offers, own);
  verify(plan);
  expect(() => verify({ ...plan, ...plant(plan) })).toThrow(message);
});
