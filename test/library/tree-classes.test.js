import { checkpoint, customVjp, grad, jit, jvp, lax, np, optim, spec, trace, tree, vmap } from "tracefuse";
import { readSafetensors, writeSafetensors } from "tracefuse/io";
import { expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";

class Power {
  constructor(w, exponent = 2) {
    this.w = np.asarray(w);
    this.exponent = exponent;
  }
  total() {
    return lax.integerPow(this.w, this.exponent).sum();
  }
}
tree.registerDataclass(Power, { metaFields: ["exponent"] });

class Negated extends Power {
  total() {
    return super.total().neg();
  }
}

const total = (model) => model.total();

function expectPower(got, w, exponent = 2) {
  expect(got.constructor).toBe(Power);
  expect({ ...got, w: got.w.toArray() }).toEqual({ w, exponent });
}

test("transformations take instances and give them back", () => {
  const model = new Power([1, 2], 3);
  expectPower(grad(total)(model), [3, 12], 3);
  expectPower(jit(grad(checkpoint(total)))(model), [3, 12], 3);
  expectPower(jit((m) => m, { specs: [{ w: spec("float32", ["n"]) }] })(model), [1, 2], 3);
  expectPower(
    lax.foriLoop(0, 2, (_, m) => tree.map((w) => w.mul(2), m), model),
    [4, 8],
    3,
  );
  expectPower(tree.unflatten(tree.structure(model), [np.array([5])]), [5], 3);
  expectPower(readSafetensors(writeSafetensors(model), { like: new Power([0, 0]) }), [1, 2]);
  expect(jvp(total, [model], [{ w: np.array([1, 0]) }])[1].item()).toBe(3);
  for (const axes of [0, { w: 0 }, tree.map(() => 0, model)]) {
    expect(vmap(total, { inAxes: [axes] })(model).toArray()).toEqual([1, 8]);
  }
  const straight = customVjp(total, { fwd: (m) => [m.total(), m], bwd: (m) => [m] });
  expectPower(grad(straight)(model), [1, 2], 3);
  expect(String(trace((m) => m, [model]))).toBe(String(trace((m) => m, [{ w: model.w }])));
});

test("an optimizer updates an instance", () => {
  const model = new Power([1, 2]);
  const sgd = optim.sgd(0.25, { momentum: 0.5 });
  const step = jit((m, state) => optim.applyUpdates(m, sgd.update(grad(total)(m), state)[0]));
  expectPower(step(model, sgd.init(model)), [0.5, 1]);
});

test("jit compiles again for another class or meta field, and not for other values", () => {
  let traces = 0;
  const f = jit((model) => {
    traces++;
    return model.total();
  });
  const models = [new Power([2]), new Power([3]), new Power([2], 3), new Negated([2])];
  expect(models.map((model) => f(model).item())).toEqual([4, 9, 8, -4]);
  expect(traces).toBe(3);
});

test("changing a meta field in place does not change what jit has cached", () => {
  const same = jit((model) => model);
  const sizes = [1];
  same(new Power([0], sizes));
  sizes.push(2);
  expect(same(new Power([0], [1])).exponent).toEqual([1]);
});

test("trees that must match cannot differ in their class or in a meta field", () => {
  const model = new Power([1]);
  expectFailure(() => tree.map(np.add, model, new Negated([1])), "tree-mismatch", /a Power, but is a Negated/);
  expectFailure(
    () => lax.foriLoop(0, 2, (_, m) => new Power(m.w, 3), model),
    "tree-mismatch",
    /exponent is a meta field/,
  );
  expectFailure(
    () =>
      jit((flag) =>
        lax.cond(
          flag,
          () => model,
          () => new Negated([1]),
        ),
      )(np.array(true)),
    "tree-mismatch",
  );
});

test("a field that is a function is refused, as it would read the old instance", () => {
  class Bound extends Power {
    read = () => this.w.sum();
  }
  expectFailure(() => grad((m) => m.read())(new Bound([1])), "invalid-argument", /field read of Bound/);
});

test("an instance of any other class stays a leaf", () => {
  class Other {
    w = np.ones([1]);
  }
  const other = new Other();
  expect(tree.leaves([other])[0]).toBe(other);
  expectFailure(() => jit((m) => m.w)(other), "invalid-argument", /tree.registerDataclass/);
  for (const type of [other, Object, () => {}]) expectFailure(() => tree.registerDataclass(type), "invalid-argument");
});

test("changing a meta field of a result does not change later results", () => {
  const make = jit((w) => new Power(w, [2]));
  make(np.ones([1])).exponent.push(3);
  expectPower(make(np.ones([1])), [1], [2]);
});
