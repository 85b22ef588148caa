import { bytesPerElement } from "../../runtime/arrays.ts";
import type { Dim } from "../ir/dim.ts";
import type { DType } from "../ir/dtype.ts";
import { range } from "../ir/types.ts";
import { byteArithmetic, type IndexEnvironment, indexArithmetic, sizeArithmetic } from "../loops/arithmetic.ts";
import { ExprBuilder } from "../loops/builder.ts";
import {
  type Buffer,
  type Expr,
  isFloatType,
  isWideType,
  newBuffer,
  type ScalarType,
  type TypedOp,
} from "../loops/expr.ts";
import type { Index, Variable } from "../loops/index-math.ts";
import { expandMath, expansionOf } from "../loops/math/index.ts";
import { emitLoad, emitSplatLoad } from "./accesses.ts";
import type { Code, Local, TileGenerator, ValueType, WasmModule } from "./binaryen/builder.ts";
import { divideByConstant } from "./constant-division.ts";
import {
  constantCode,
  constantVectorCode,
  type Get,
  LANES,
  laneShape,
  lowWords,
  narrowCode,
  scalarCode,
  scalarValueType,
  splatCode,
  uniformShiftCode,
  vectorCode,
  vectorsPerPart,
  widenCode,
} from "./instructions.ts";
import { saturateByAdding } from "./saturation.ts";
import type { Piece } from "./threads.ts";

/** A list of statements, such as the body of a loop, with the values that it has computed. */
export interface WasmScope {
  readonly parent: WasmScope | undefined;
  readonly depth: number;
  /** The outermost scope that code in this scope may be hoisted to. */
  hoistLimit: WasmScope;
  readonly statements: Code[];
  readonly values: Map<Expr, EmittedValue>;
  readonly splats: Map<Expr, EmittedValue>;
}

/** A value that is available in `scope`: one scalar, or several vectors. */
export interface EmittedValue {
  readonly scope: WasmScope;
  readonly vector: boolean;
  /** Reads one of the vectors, or the scalar. */
  get(position: number): Code;
  /**
   * Set for the result of a 64-bit comparison: the same masks in 64-bit lanes, which a `select` of 64-bit values
   * needs.
   */
  readonly wideMasks?: EmittedValue;
}

/** The vectorized loop counter. One trip of its loop covers `parts * LANES` of its values. */
interface Lanes {
  readonly variable: Variable;
  readonly parts: number;
}

function newScope(parent: WasmScope | undefined, sealed: boolean): WasmScope {
  const scope = {
    parent,
    depth: (parent?.depth ?? -1) + 1,
    statements: [],
    values: new Map(),
    splats: new Map(),
  } as unknown as WasmScope;
  scope.hoistLimit = sealed || !parent ? scope : parent.hoistLimit;
  return scope;
}

/**
 * Turns expressions into the statements of one wasm function. Each expression is computed once, in the outermost
 * scope that has its operands. It is computed as vectors only if it depends on the counter that the schedule has
 * vectorized.
 */
export class WasmEmitter {
  readonly w: WasmModule;
  readonly k: ExprBuilder;
  readonly local: (type: ValueType) => Local;
  lanes: Lanes | undefined;
  /** Set if the kernel is split among threads. */
  piece: Piece | undefined;
  /** Whether to call the module's one copy of each math function instead of inlining it. */
  sharesMath = false;
  #scope = newScope(undefined, true);
  readonly #pointers = new Map<Buffer, Expr>();
  readonly #symbols = new Map<string, Expr>();
  readonly #counters = new Map<Variable, { first: Expr; all: Expr; depth: number }>();
  readonly #replacements = new Map<Expr, Expr>();

  constructor(w: WasmModule, k: ExprBuilder, local: (type: ValueType) => Local) {
    this.w = w;
    this.k = k;
    this.local = local;
  }

  /** The statements of the current scope. */
  get statements(): Code[] {
    return this.#scope.statements;
  }

  /** How many vectors hold a vectorized 32-bit value. */
  get parts(): number {
    return this.lanes?.parts ?? 1;
  }

  /** How many vectors hold a vectorized value of `type`. */
  vectorsOf(type: ScalarType): number {
    return this.parts * vectorsPerPart(type);
  }

  push(...statements: Code[]): void {
    this.#scope.statements.push(...statements);
  }

  /**
   * Emits a call that returns nothing. `callee` is a function's name, or a generator that defines a tile function on
   * first use.
   */
  call(callee: string | TileGenerator, operands: readonly (Expr | number)[]): void {
    const codes = operands.map((x) => (typeof x === "number" ? this.w.i32(x) : this.scalar(x)));
    this.push(typeof callee === "string" ? this.w.call(callee, codes) : this.w.callTile(callee, codes));
  }

  /**
   * Runs `body` in a new scope, and returns its statements. Nothing is hoisted out of a `sealed` scope, such as a
   * branch.
   */
  nested(body: () => void, sealed = false): Code[] {
    const scope = newScope(this.#scope, sealed);
    this.#within(scope, body);
    return scope.statements;
  }

  #within<T>(scope: WasmScope, body: () => T): T {
    const saved = this.#scope;
    this.#scope = scope;
    const result = body();
    this.#scope = saved;
    return result;
  }

  /** Makes `get` the code for `expr`, from here to the end of the scope. */
  bind(expr: Expr, vector: boolean, get: EmittedValue["get"]): Expr {
    this.#scope.values.set(expr, { scope: this.#scope, vector, get });
    return expr;
  }

  /** An expression for an i32 local, which must keep its value to the end of the scope. */
  fromLocal(local: Local): Expr {
    return this.bind(this.k.given("local", "i32"), false, () => this.w.get(local));
  }

  /** Runs `body`, in which each key of `replacements` is emitted as the expression that it maps to. */
  withReplacements<T>(replacements: ReadonlyMap<Expr, Expr>, body: () => T): T {
    for (const [expr, replacement] of replacements) this.#replacements.set(expr, replacement);
    const result = body();
    for (const expr of replacements.keys()) this.#replacements.delete(expr);
    return result;
  }

  setPointer(buffer: Buffer, address: Expr): void {
    this.#pointers.set(buffer, address);
  }

  /** A buffer whose first element is at `address`. */
  bufferAt(dtype: DType, address: Expr): Buffer {
    const buffer = newBuffer(dtype, 0);
    this.setPointer(buffer, address);
    return buffer;
  }

  setSymbol(name: string, value: Expr): void {
    this.#symbols.set(name, value);
  }

  readonly symbol = (name: string): Expr => this.#symbols.get(name) as Expr;

  size(dim: Dim): Expr {
    return sizeArithmetic(this.k, dim, this.symbol);
  }

  /** `size` for a number of bytes, which may pass 2³¹. */
  bytes(dim: Dim): Expr {
    return byteArithmetic(this.k, dim, this.symbol);
  }

  /**
   * Runs `body` with the loop counter `variable` set to `first`. If `parts` is above 0, the counter is vectorized: it
   * holds the `parts * LANES` consecutive values from `first` on.
   */
  withCounter<T>(variable: Variable, first: Expr, parts: number, body: () => T): T {
    const saved = this.lanes;
    let all = first;
    if (parts > 0) {
      const offsets = (part: number): Code => this.w.v128(Int32Array.from(range(part * LANES, (part + 1) * LANES)));
      all = this.k.add(first, this.bind(this.k.given("lane", "i32"), true, offsets));
      this.lanes = { variable, parts };
    }
    this.#counters.set(variable, { first, all, depth: this.#scope.depth });
    const result = body();
    this.#counters.delete(variable);
    this.lanes = saved;
    return result;
  }

  /**
   * Like `withCounter`, for one copy of an unrolled loop. Values that depend on the counter are forgotten afterwards,
   * so that the next copy computes its own.
   */
  withUnrolledCounter<T>(variable: Variable, first: Expr, parts: number, body: () => T): T {
    const result = this.withCounter(variable, first, parts, body);
    for (let scope: WasmScope | undefined = this.#scope; scope; scope = scope.parent) {
      for (const table of [scope.values, scope.splats]) {
        for (const expr of table.keys()) if (expr.variables.has(variable)) table.delete(expr);
      }
    }
    return result;
  }

  /** `start + index * scale`, as a scalar for the `first` lane or as vectors for `all` lanes. */
  position(index: Index, which: "first" | "all", scale = 1, start?: Expr): Expr {
    const counters: IndexEnvironment = {
      symbol: this.symbol,
      counter: (variable) => this.#counters.get(variable)?.[which],
      depth: (variable) => this.#counters.get(variable)?.depth ?? 0,
    };
    return indexArithmetic(this.k, index, counters, scale, start);
  }

  address(buffer: Buffer, index: Index, which: "first" | "all"): Expr {
    return this.position(index, which, bytesPerElement(buffer.dtype), this.#pointers.get(buffer));
  }

  /** The code for an expression that is the same in all lanes. */
  scalar(expr: Expr): Code {
    return this.value(expr).get(0);
  }

  value(expr: Expr): EmittedValue {
    return this.#cached("values", expr, () => this.#compute(expr));
  }

  /** `expr` as vectors. A scalar is splatted. */
  vector(expr: Expr): EmittedValue {
    return this.#cached("splats", expr, () => {
      const { w } = this;
      if (expr.op === "constant") return this.#splat([], () => constantVectorCode(w, expr.type, expr.value));
      const direct = expr.op === "load" && !this.#replacements.has(expr) && emitSplatLoad(this, expr);
      if (direct) return this.#splat([direct.address], direct.code);
      const emitted = this.value(expr);
      return emitted.vector ? emitted : this.#splat([emitted], () => splatCode(w, expr.type, emitted.get(0)));
    });
  }

  /** Assigns the results of `code` to new locals, in the outermost scope that has all of `operands`. */
  materialize(
    type: ScalarType,
    vector: boolean,
    operands: readonly EmittedValue[],
    code: (part: number) => Code,
  ): EmittedValue {
    return this.#assignLocals(
      vector ? "v128" : scalarValueType(type),
      vector ? this.vectorsOf(type) : 1,
      operands,
      code,
    );
  }

  #splat(operands: readonly EmittedValue[], code: Get): EmittedValue {
    const emitted = this.#assignLocals("v128", 1, operands, code);
    return { ...emitted, get: () => emitted.get(0) };
  }

  #scopeFor(operands: readonly EmittedValue[]): WasmScope {
    return operands.reduce(
      (deepest, { scope }) => (scope.depth > deepest.depth ? scope : deepest),
      this.#scope.hoistLimit,
    );
  }

  #assignLocals(
    type: ValueType,
    count: number,
    operands: readonly EmittedValue[],
    code: (part: number) => Code,
  ): EmittedValue {
    const scope = this.#scopeFor(operands);
    const locals = range(0, count).map(() => this.local(type));
    scope.statements.push(...locals.map((local, part) => this.w.set(local, code(part))));
    return { scope, vector: type === "v128", get: (part) => this.w.get(locals[part]) };
  }

  #cached(table: "values" | "splats", expr: Expr, make: () => EmittedValue): EmittedValue {
    for (let scope: WasmScope | undefined = this.#scope; scope; scope = scope.parent) {
      const known = scope[table].get(expr);
      if (known) return known;
    }
    const emitted = make();
    emitted.scope[table].set(expr, emitted);
    return emitted;
  }

  #compute(expr: Expr): EmittedValue {
    const { w } = this;
    const replacement = this.#replacements.get(expr);
    if (replacement) return this.value(replacement);
    switch (expr.op) {
      case "constant":
        return {
          scope: this.#scope.hoistLimit,
          vector: false,
          get: () => constantCode(w, expr.type, expr.value),
        };
      case "index":
        return this.value(this.position(expr.index, "all"));
      case "load":
        return emitLoad(this, expr);
      case "call": {
        const emitted = expr.operands.map((operand) => this.value(operand));
        const scalar = !emitted.some(({ vector }) => vector);
        if (this.sharesMath) return this.#callMath(expr, !scalar);
        return this.#within(this.#scopeFor(emitted), () =>
          this.value(expandMath(this.k, expr.name, expr.operands, scalar)),
        );
      }
      case "rarely":
        return this.#rarely(expr);
      case "reduce":
      case "given":
        throw new Error(`The schedule has not supplied the value of a ${expr.op}.`);
      default:
        return this.#plainOp({ op: expr.op, from: (expr.operands.at(-1) as Expr).type, to: expr.type }, expr.operands);
    }
  }

  /** Calls the module's one copy of a math function, which the first such call defines. */
  #callMath({ name, type, operands }: Extract<Expr, { op: "call" }>, vector: boolean): EmittedValue {
    const { w } = this;
    const emitted = operands.map((operand) => (vector ? this.vector(operand) : this.value(operand)));
    const valueType = vector ? "v128" : scalarValueType(type);
    const { label, expand } = expansionOf(name, operands, !vector);
    const callee = `${label}_${vector ? laneShape(type) : valueType}`;
    if (!w.has(callee)) {
      w.defineTyped(callee, new Array(emitted.length).fill(valueType), valueType, (parameters, local) => {
        const e = new WasmEmitter(w, new ExprBuilder(), local);
        const given = parameters.map((own) => e.bind(e.k.given("operand", type), vector, () => w.get(own)));
        const result = e.value(expand(e.k, ...given));
        return [...e.statements, result.get(0)];
      });
    }
    return this.materialize(type, vector, emitted, (part) =>
      w.call(
        callee,
        emitted.map((operand) => operand.get(part)),
        valueType,
      ),
    );
  }

  /** Whether `expr` differs between the lanes. */
  varies(expr: Expr): boolean {
    if (expr.op !== "load") return this.value(expr).vector;
    // Do not emit a load to find out. If it is the same in all lanes, it may only ever be needed as a splat, which is
    // one instruction.
    return this.lanes !== undefined && expr.variables.has(this.lanes.variable);
  }

  #plainOp(typedOp: TypedOp, operands: readonly Expr[]): EmittedValue {
    const { w } = this;
    const { op, from, to } = typedOp;
    const getters = (emitted: readonly EmittedValue[], part: number): Get[] =>
      emitted.map((operand) => () => operand.get(part));
    if (!operands.map((operand) => this.varies(operand)).includes(true)) {
      const emitted = operands.map((operand) => this.value(operand));
      return this.materialize(to, false, emitted, () => scalarCode(w, typedOp, getters(emitted, 0)));
    }
    const [a, b, c] = operands;
    if ((op === "shl" || op === "shr") && !this.varies(b)) {
      const vector = this.vector(a);
      const count = this.value(b);
      return this.materialize(to, true, [vector, count], (part) =>
        uniformShiftCode(w, typedOp, vector.get(part), count.get(0)),
      );
    }
    if (op === "convert" && isWideType(from) !== isWideType(to)) return this.#resize(typedOp, this.vector(a));
    const cheaper = this.#cheaperForm(typedOp, a, b);
    if (cheaper) return this.value(cheaper);
    if (op === "select" && c.op === "constant" && Object.is(c.value, 0))
      return this.#plainOp({ ...typedOp, op: "and" }, [a, b]);
    const isWideSelection = (operand: Expr): boolean => operand.type === "bool" && isWideType(to);
    const emitted = operands.map((x) => (isWideSelection(x) ? this.#wideMasks(x) : this.vector(x)));
    const apply = (type: ScalarType, values: readonly EmittedValue[]): EmittedValue =>
      this.materialize(type, true, values, (i) => vectorCode(w, typedOp, getters(values, i)));
    if (to !== "bool") return apply(to, emitted);
    if (isWideType(from)) return this.#fromWideMasks(apply("i64", emitted));
    const wide = emitted.flatMap(({ wideMasks }) => wideMasks ?? []);
    const isLogic = op === "and" || op === "or" || op === "xor" || op === "not";
    return isLogic && wide.length === emitted.length ? this.#fromWideMasks(apply("i64", wide)) : apply(to, emitted);
  }

  /** An expression with the same value as `typedOp(a, b)` that takes fewer vector instructions, if one is known. */
  #cheaperForm({ op, to }: TypedOp, a: Expr, b: Expr): Expr | undefined {
    if (op === "div" || op === "rem") return divideByConstant(this, op, a, b);
    if (op !== "min" && op !== "max") return undefined;
    return isFloatType(to) ? boundByConstant(this.k, op, a, b) : saturateByAdding(this.k, op, a, b);
  }

  /** Converts vectors from 32 bits to 64, or back. */
  #resize(typedOp: TypedOp, source: EmittedValue): EmittedValue {
    const { w } = this;
    const vectorAt = (i: number) => (): Code => source.get(i);
    return this.materialize(typedOp.to, true, [source], (i) =>
      isWideType(typedOp.to)
        ? widenCode(w, typedOp, vectorAt(i >> 1), i % 2)
        : narrowCode(w, typedOp, [2 * i, 2 * i + 1].map(vectorAt)),
    );
  }

  /** The masks of `condition`, in 64-bit lanes. */
  #wideMasks(condition: Expr): EmittedValue {
    const masks = this.vector(condition);
    if (!this.varies(condition)) return masks;
    return masks.wideMasks ?? this.#resize({ op: "convert", from: "i32", to: "i64" }, masks);
  }

  /** Bools from 64-bit masks. The 32-bit masks are computed only where they are read. */
  #fromWideMasks(wideMasks: EmittedValue): EmittedValue {
    const get = (part: number): Code => lowWords(this.w, wideMasks.get(2 * part), wideMasks.get(2 * part + 1));
    return { scope: wideMasks.scope, vector: true, get, wideMasks };
  }

  /** Computes the usual value, and branches to the rare one only if the condition holds in some lane. */
  #rarely({ operands: [condition, rare, usual], type }: Expr): EmittedValue {
    const { w } = this;
    const vector = [condition, usual].map((operand) => this.varies(operand)).includes(true);
    const read = (operand: Expr): EmittedValue => (vector ? this.vector(operand) : this.value(operand));
    const test = read(condition);
    const fallback = read(usual);
    const parts = range(0, vector ? this.vectorsOf(type) : 1);
    const locals = parts.map(() => this.local(vector ? "v128" : scalarValueType(type)));
    this.push(...parts.map((part) => w.set(locals[part], fallback.get(part))));
    const repair = this.nested(() => {
      const chosen = read(this.k.select(condition, rare, usual));
      this.push(...parts.map((part) => w.set(locals[part], chosen.get(part))));
    }, true);
    const masks = test.wideMasks ?? test;
    const any = range(0, vector ? this.vectorsOf(test.wideMasks ? "i64" : "bool") : 1)
      .map((i) => masks.get(i))
      .reduce((x, y) => w.op("v128.or", x, y));
    this.push(w.if(vector ? w.op("v128.any_true", any) : any, repair));
    return { scope: this.#scope, vector, get: (part) => w.get(locals[part]) };
  }
}

/**
 * On x64, `f32x4.min` and `max` take about eight instructions, and `pmin` and `pmax` take one. Against a constant
 * they give the same results, even for NaN. The exception is that `pmax(-0, 0)` is -0, which adding 0 corrects.
 */
function boundByConstant(k: ExprBuilder, op: "min" | "max", a: Expr, b: Expr): Expr | undefined {
  const [x, bound] = a.op === "constant" ? [b, a] : [a, b];
  if (bound.op !== "constant" || Number.isNaN(bound.value) || Object.is(bound.value, -0)) return undefined;
  const bounded = k.binary(op === "min" ? "pmin" : "pmax", x, bound);
  return op === "max" && bound.value === 0 ? k.add(bounded, 0) : bounded;
}
