import { join } from "node:path";
import { np } from "tracefuse";
import { describe, expect, test } from "vitest";
import { ConstantBindings } from "../../cli/constants/bindings.ts";
import { collectSpecs } from "../../cli/flags/parsers.ts";
import { ArgumentBuilder } from "../../cli/model/arguments.ts";
import { checkResult } from "../../cli/model/module/check-result.ts";
import { openProgram } from "../../cli/model/module/program.ts";
import { readDeclaration } from "../../cli/model/module/signatures.ts";
import { Spec, traceFunction } from "../../library/transforms/tracing.ts";
import { useFolders } from "../support/cli.js";

const folderWith = useFolders();

const PRELUDE = `import { grad, jit, type Tensor, valueAndGrad } from "tracefuse"; import type * as tf from "tracefuse";
import type { Layer, Matrix } from "./layers"; type V = Tensor<"float32", ["n"]>;`;
const CODE_LINE = 3;

/** The declaration of `f` in `code`, and the arguments that it is traced on. */
function declare(code, { specs = [], dims = {}, file = "m.ts", key = "f" } = {}) {
  const text = file === "m.ts" ? `${PRELUDE}\n${code}` : code;
  const declaration = readDeclaration(openProgram(join(folderWith({ [file]: text }), file)), key);
  const builder = new ArgumentBuilder({
    dims: new Map(Object.entries(dims)),
    fixed: new ConstantBindings(),
    specs: specs.reduce((earlier, flag) => collectSpecs(flag, earlier), new Map()),
  });
  const args = builder.build(key, declaration);
  builder.checkSpecsUsed(file);
  return { ...declaration, args };
}

function summary(code, options) {
  const show = (_, value) => (value instanceof Spec ? `${value.dtype}[${value.shape.join()}]` : value);
  return JSON.stringify(Object.fromEntries(declare(code, options).args), show).replaceAll('"', "");
}

const coded = (code, text) => expect.objectContaining({ code, reason: expect.stringContaining(text) });

describe("signatures", () => {
  test.each([
    ['export function f(x: tf.Tensor<"int32", []>, rate: number) {}', "{x:int32[],rate:0}"],
    ['export const f = (x: Matrix<"batch", 784>) => x;', "{x:float32[batch,784]}"],
    ["export const f = ({ w }: Layer) => w;", "{arg0:{w:float32[2,2],b:float32[2]}}"],
    ["export function f(p: readonly [V, { a: [V, null] }]) {}", "{p:[float32[n],{a:[float32[n],null]}]}"],
    ['export function f(p: Readonly<Record<"a", V>> & Pick<Layer, "b">) {}', "{p:{a:float32[n],b:float32[2]}}"],
    ['const S = [3, "m"] as const; export function f(x: Tensor<"bool", typeof S>) {}', "{x:bool[3,m]}"],
    ["export function f<T extends V>(x: T) {}", "{x:float32[n]}"],
    ["export const f: (x: V) => Tensor = (y) => y;", "{x:float32[n]}"],
    ["export function f(x: V, rate: number = 1, axis = 0, training?: boolean) {}", "{x:float32[n],rate:0}"],
    ["function g(x: V) {} export { g as f };", "{x:float32[n]}"],
    ["const g = (x: V, k: number) => x; export const f = jit(valueAndGrad(g));", "{x:float32[n],k:0}"],
    ["export const f = grad((x: V) => x, { argnums: 0 });", "{x:float32[n]}"],
  ])("%s", (code, expected) => expect(summary(code)).toBe(expected));

  test("a default export may be an expression", () => {
    expect(summary("export default jit((x: V) => x);", { key: "default" })).toBe("{x:float32[n]}");
  });

  test("--dim fixes a named size", () => {
    expect(summary("export function f(x: V) {}", { dims: { n: 4 } })).toBe("{x:float32[4]}");
  });

  test("the doc comment passes through jit, but not through grad", () => {
    const code = "/** Scores.\n * @param x pixels */\nfunction g(x: V) {}\nexport const f = jit(g), d = grad(g);";
    expect(declare(code).doc).toBe("Scores.\n@param x pixels");
    expect(declare(code, { key: "d" }).doc).toBeUndefined();
  });

  test.each([
    ["export function f(x) {}", "x of f has no type annotation. Write one such as Tensor<"],
    ["export function f(p: { w: Tensor }) {}", "--spec 'p.w="],
    ['export function f(x: Tensor<"float32", [number, 3]>) {}', "every size"],
    ["export function f(layers: Layer[]) {}", "an array of unknown length. Write a tuple"],
    ["export function f(xs: [V, ...V[]]) {}", "an array of unknown length"],
    ["export function f(x: Gone) {}", "the type Gone"],
    ["export function f(x: Float32Array) {}", "Float32Array"],
    ["export function f(x: V, training: boolean) {}", "training of f has the type boolean"],
    ["interface L { next: L } export function f(x: L) {}", "contains itself"],
    ["export function f(...xs: V[]) {}", "what parameters f takes"],
  ])("%s says what to write", (code, text) => {
    expect(() => declare(code)).toThrow(coded("missing-annotation", text));
    expect(() => declare(code)).toThrow(`m.ts:${CODE_LINE}:`);
  });

  test("an unknown dtype is reported at its annotation", () => {
    const code = 'export function f(x: Tensor<"float", [2]>) {}';
    expect(() => declare(code)).toThrow(coded("unsupported-dtype", "float32"));
    expect(() => declare(code)).toThrow(`m.ts:${CODE_LINE}:19`);
  });
});

describe("--spec", () => {
  test("fills in and overrides by dotted path", () => {
    const specs = ["p.w=float32[3, batch]", "xs.0=int8[]", "xs.1=number", "y=uint8[1]"];
    const code = "export function f(p: { w: Tensor; b: V }, xs: Tensor[], y: V) {}";
    expect(summary(code, { specs })).toBe("{p:{w:float32[3,batch],b:float32[n]},xs:[int8[],0],y:uint8[1]}");
  });

  test("declares a JavaScript function, in any order", () => {
    const options = { file: "m.js", specs: ["x=bool[2]", "p.w=float32[]"] };
    expect(summary("export const f = (p, x) => x;", options)).toBe("{p:{w:float32[]},x:bool[2]}");
  });

  test("gives the parameters, in order, where the types do not", () => {
    const options = { specs: ["b=bool[2]", "a=number"] };
    expect(summary("export const f: any = null;", options)).toBe("{b:bool[2],a:0}");
  });

  test("must name an input", () => {
    const specs = ["y=float32[2]"];
    expect(() => declare("export function f(x: V) {}", { specs })).toThrow(coded("usage", "inputs are: x."));
  });
});

describe("a return annotation", () => {
  function check(annotation, f, dims = {}) {
    const { args, result } = declare(`export function f(x: V, y: Tensor<"float32", ["m"]>): ${annotation} {}`, {
      dims,
    });
    checkResult(traceFunction(f, [...args.values()], { name: "f" }).graph, result, new Map(Object.entries(dims)));
  }

  test.each([
    ["V", (x) => x],
    ["V", (x) => x, { n: 3 }],
    ["V", (x, y) => y.add(x)],
    ["Tensor", (x) => x.sum()],
    ["Tensor[]", (x) => [x, x]],
    ['Tensor<"float32", ["both"]>', (x, y) => np.concatenate([x, y])],
    ["{ a: [V, V]; b?: V }", (x) => ({ a: [x, x] })],
  ])("%s is accepted (%#)", (annotation, f, dims) => check(annotation, f, dims));

  test.each([
    ["V", (_, y) => y, "shape-mismatch", "declared as V, but it is float32[m]"],
    ['Tensor<"int32">', (x) => x, "dtype-mismatch", "float32[n]"],
    ["{ a: [V, V] }", (x) => ({ a: [x, x.sum()] }), "shape-mismatch", "The result a.1 of f"],
    ["[V, V]", (x) => x, "tree-mismatch", "[V, V]"],
    ["{ a: V }", (x) => ({ b: x }), "tree-mismatch", "The result a of f"],
  ])("%s is checked against the trace", (annotation, f, code, text) => {
    expect(() => check(annotation, f)).toThrow(coded(code, text));
  });
});
