import { type Dim, exactQuotient } from "../ir/dim.ts";
import { DTYPES } from "../ir/dtype.ts";
import { getOrCompute } from "../ir/maps.ts";
import { type IndexEnvironment, indexArithmetic, quotientArithmetic, sizeArithmetic } from "../loops/arithmetic.ts";
import { ExprBuilder } from "../loops/builder.ts";
import {
  type Buffer,
  type Expr,
  type LoadExpr,
  type MathFunction,
  reachable,
  type ScalarType,
  scalarTypeOf,
  type TypedOp,
} from "../loops/expr.ts";
import { type Index, strideOf, type Variable } from "../loops/index-math.ts";
import type { Loop } from "../loops/loops.ts";
import { expandMath } from "../loops/math/index.ts";
import { ENCODINGS } from "../ops/primitives/encodings.ts";
import { splitIndex } from "./access.ts";
import { mayRegroup, OPAQUE_ZERO } from "./rounding.ts";
import {
  floatBits,
  HELPERS,
  type Helper,
  helperFor,
  literal,
  spell,
  storedType,
  typeName,
  withoutRedundantParentheses,
} from "./syntax.ts";

/**
 * A placeholder before the names of an entry point's globals. It becomes `k0_`, `k1_` and so on once duplicates have
 * been merged.
 */
export const KERNEL_PREFIX = "§";

const LONGEST_FORMULA = 48;

export const LANE_NAMES = ["x", "y", "z", "w"];

/** The `vec4` of four scalars, which is just `v` if they are the lanes of `v` in order. */
export function vectorOf(lanes: readonly string[]): string {
  const whole = lanes[0].slice(0, -".x".length);
  return lanes.every((lane, i) => lane === `${whole}.${LANE_NAMES[i]}`) ? whole : `vec4(${lanes.join(", ")})`;
}

/** A value as WGSL text: a name or a literal. */
export interface WgslValue {
  readonly code: string;
  readonly vector: boolean;
  readonly literal?: boolean;
}

/**
 * The values and counters that are in scope. Several scopes may share one WGSL block, as the copies of an unrolled
 * loop do.
 */
export interface WgslScope {
  readonly parent?: WgslScope;
  readonly values: Map<Expr, WgslValue>;
  readonly counters: Map<Variable, { readonly first: Expr; readonly all: Expr }>;
}

export interface Binding {
  readonly name: string;
  /** As `array<vec4<…>>`, as atomic words, or word by word. */
  readonly form: "wide" | "atomic" | "plain";
  written: boolean;
}

/** The functions of a module, in an order in which each follows those that it calls. */
export class Prelude {
  readonly functions = new Map([[OPAQUE_ZERO, `var<private> ${OPAQUE_ZERO}: u32;`]]);
  readonly #extensions = new Set<string>();

  /** The text of each directive and function. */
  get declarations(): string[] {
    return [...[...this.#extensions].map((name) => `enable ${name};`), ...this.functions.values()];
  }

  /** Lets the module use an optional part of WGSL, which its target must have. */
  enable(extension: "subgroups" | "f16"): void {
    this.#extensions.add(extension);
  }

  helper(name: Helper): string {
    for (const needed of HELPERS[name].needs) this.helper(needed as Helper);
    this.functions.set(name, HELPERS[name].code);
    return name;
  }

  /**
   * The built-in functions are too loose: `sin` is good only up to π, `tanh` may overflow, and `pow` needs a positive
   * base.
   */
  math(name: MathFunction, arity: number): string {
    const own = `${name}_f32`;
    if (this.functions.has(own)) return own;
    const w = new WgslWriter(new ExprBuilder(), this, []);
    const names = ["x", "y"].slice(0, arity);
    const operands = names.map((parameter) => w.named(parameter, "f32"));
    const header = `fn ${own}(${names.map((parameter) => `${parameter}: f32`).join(", ")}) -> f32`;
    w.block(header, () => w.line(`return ${w.code(expandMath(w.k, name, operands))};`));
    this.functions.set(own, w.lines.join("\n"));
    return own;
  }
}

/**
 * Whether `index` has stride 1 along `variable`, and the rest of it is a multiple of 4, so that it can be accessed as
 * a `vec4`.
 */
export const isAligned = (index: Index, variable: Variable): boolean =>
  strideOf(index, variable) === 1 &&
  [index.offset, ...index.terms.flatMap(({ atom, scale }) => (atom === variable ? [] : scale))].every(
    (dim) => exactQuotient(dim, 4) !== undefined,
  );

/**
 * Multiplies by a literal zero with integer operations. A driver would fold the float product to 0, and lose a NaN or
 * an infinity.
 */
function timesZero(k: ExprBuilder, [a, b]: readonly Expr[]): Expr {
  const sign = k.and(k.xor(k.bitcast(a, "u32"), k.bitcast(b, "u32")), 2 ** 31);
  return k.bitcast(k.select(k.and(k.isFinite(a), k.isFinite(b)), sign, 0x7fc00000), "f32");
}

/**
 * The 16 bits that `expr` decodes, if it is the decoding of the encoding float16. WGSL has one instruction for that.
 */
export function storedFloat16(k: ExprBuilder, expr: Expr): Expr | undefined {
  // The decoding ends by putting the sign back, `or(…, and(stored, SIGN))`, and equal expressions are one object.
  const sign = expr.op === "bitcast" && expr.operands[0].op === "or" ? expr.operands[0].operands[1] : undefined;
  const stored = sign?.op === "and" && sign.type === "i32" ? sign.operands[0] : undefined;
  const isInt16 = stored?.op === "load" && stored.buffer.dtype === "int16";
  return isInt16 && ENCODINGS.float16.lower(k, stored, stored) === expr ? stored : undefined;
}

/**
 * Writes the body of one WGSL function. Each value is named where it is first needed, and hoisting is left to the
 * driver.
 */
export class WgslWriter {
  k: ExprBuilder;
  readonly prelude: Prelude;
  readonly lines: string[] = [];
  readonly bindings = new Map<Buffer, Binding>();
  /** How to bind each buffer that is not a plain array of scalars. */
  readonly bindingForms = new Map<Buffer, Binding["form"]>();
  /** The buffers whose words each hold several narrow elements. */
  readonly packed = new Set<Buffer>();
  /** Declarations of workgroup memory. */
  readonly workgroupVariables = new Set<string>();
  usesSizes = false;
  /**
   * Set by a schedule whose threads never step past the end of a loop, so that only loads under a guard are clamped.
   */
  staysInLoops = false;
  scope: WgslScope = { values: new Map(), counters: new Map() };
  /** The vectorized counter, if any: it takes four values at once, as a `vec4`. */
  lanes: Variable | undefined;
  readonly #symbols: readonly string[];
  readonly #symbolValues = new Map<string, Expr>();
  /** A placeholder for each word or vector that has been fetched, so that the loads of its elements share one fetch. */
  readonly #fetches = new Map<string, Expr>();
  /** The lengths of the buffers in workgroup memory, by name. */
  readonly #fixedLengths = new Map<string, number>();
  readonly #root = this.scope;
  #indent = "";
  #names = 0;

  constructor(k: ExprBuilder, prelude: Prelude, symbols: readonly string[]) {
    this.k = k;
    this.prelude = prelude;
    this.#symbols = symbols;
  }

  line(text: string): void {
    this.lines.push(this.#indent + withoutRedundantParentheses(text));
  }

  newScope(): WgslScope {
    return { parent: this.scope, values: new Map(), counters: new Map() };
  }

  within<T>(scope: WgslScope, body: () => T): T {
    const saved = this.scope;
    this.scope = scope;
    const result = body();
    this.scope = saved;
    return result;
  }

  /** Runs `body`, which writes one kernel of a bundle, with the builder of that kernel. Its settings end with it. */
  forKernel(k: ExprBuilder, body: () => void): void {
    const { k: outer, lanes, staysInLoops } = this;
    this.k = k;
    body();
    Object.assign(this, { k: outer, lanes, staysInLoops });
  }

  /** Runs `body` with the floats of `buffer` in the workgroup array `name`, where they take no binding. */
  inWorkgroupMemory(buffer: Buffer, name: string, body: () => void): void {
    this.workgroupVariables.add(`var<workgroup> ${name}: array<f32, ${buffer.size}>;`);
    this.#fixedLengths.set(name, buffer.size as number);
    this.bindings.set(buffer, { name, form: "plain", written: true });
    body();
    this.bindings.delete(buffer);
  }

  /** `header { … }`, with a scope of its own. */
  block(header: string, body: () => void): void {
    this.line(`${header} {`.trimStart());
    this.#indent += "  ";
    this.within(this.newScope(), body);
    this.#indent = this.#indent.slice(2);
    this.line("}");
  }

  /** A loop of `name` from `start` while it is below `end`. */
  loop(name: string, start: string, end: string, step: number, body: (counter: Expr) => void): void {
    const advance = step === 1 ? `${name}++` : `${name} += ${step}i`;
    this.block(`for (var ${name} = ${start}; ${name} < ${end}; ${advance})`, () => body(this.named(name, "i32")));
  }

  /** Ends the thread if `position` is past the last of `count` items. */
  returnUnlessBelow(position: Expr, count: Dim): void {
    this.line(`if (${this.code(this.k.compare("ge", position, this.size(count)))}) { return; }`);
  }

  /** A name that nothing else in the function has. */
  fresh(stem = "t"): string {
    return `${stem}${this.#names++}`;
  }

  let(code: string, name = this.fresh()): string {
    this.line(`let ${name} = ${code};`);
    return name;
  }

  /**
   * Declares a constant that no WGSL compiler evaluates ahead of time. A `let` would not do, because naga folds
   * those.
   */
  #atRunTime(code: string): string {
    const name = this.fresh();
    this.line(`var ${name} = ${code};`);
    return name;
  }

  /** From here to the end of the scope, `expr` is `code`. */
  bind(expr: Expr, code: string, vector = false): Expr {
    this.scope.values.set(expr, { code, vector });
    return expr;
  }

  /** An expression that stands for a WGSL name that the schedule has declared. */
  named(code: string, type: ScalarType = "i32", vector = false): Expr {
    return this.bind(this.k.given(code, type), code, vector);
  }

  readonly symbol = (name: string): Expr => {
    const position = this.#symbols.indexOf(name);
    const value = this.#symbolValues.get(name) ?? this.k.given(name, "i32");
    this.#symbolValues.set(name, value);
    this.#root.values.set(value, {
      code: `${KERNEL_PREFIX}sizes[${position >> 2}].${LANE_NAMES[position % 4]}`,
      vector: false,
    });
    this.usesSizes = true;
    return value;
  };

  size(dim: Dim): Expr {
    return sizeArithmetic(this.k, dim, this.symbol);
  }

  /** Sets the counters of `loops` to the row-major position `flat`. */
  setCounters(loops: readonly Loop[], flat: Expr): void {
    const { k } = this;
    let rest = flat;
    for (const [i, { variable, extent }] of [...loops.entries()].reverse()) {
      const before = quotientArithmetic(k, rest, extent, this.symbol);
      const first = i === 0 ? rest : k.sub(rest, k.mul(before, this.size(extent)));
      const all =
        variable === this.lanes ? k.add(first, this.named(this.let("vec4(0i, 1i, 2i, 3i)"), "i32", true)) : first;
      this.scope.counters.set(variable, { first, all });
      rest = before;
    }
  }

  /** `index`, as a scalar for the `first` lane or as a vector for `all` lanes. */
  position(index: Index, which: "first" | "all"): Expr {
    const counter: IndexEnvironment["counter"] = (variable) =>
      this.#find((scope) => scope.counters.get(variable))?.[which];
    return indexArithmetic(this.k, index, { symbol: this.symbol, counter, depth: () => 0 });
  }

  binding(buffer: Buffer, written = false): Binding {
    const form = this.bindingForms.get(buffer) ?? "plain";
    const binding = this.bindings.get(buffer) ?? { name: `${KERNEL_PREFIX}b${this.bindings.size}`, form, written };
    binding.written ||= written;
    this.bindings.set(buffer, binding);
    return binding;
  }

  /**
   * Binds as vectors each buffer of which `roots` read a whole aligned `vec4`, unless it is bound already or is
   * `written`.
   */
  readVectors(roots: readonly Expr[], written: readonly Buffer[]): void {
    const elementsRead = new Map<string, Set<number>>();
    for (const expr of reachable(roots)) {
      if (expr.op !== "load" || expr.type === "i64") continue;
      const { buffer, index } = expr;
      const perVector = LANE_NAMES.length * this.#perWord(buffer);
      const split = this.bindings.has(buffer) || written.includes(buffer) ? undefined : splitIndex(index, perVector);
      if (!split) continue;
      const elements = getOrCompute(elementsRead, `${buffer.id} ${split.whole.key}`, () => new Set<number>());
      if (elements.add(split.rest).size === perVector) this.bindingForms.set(buffer, "wide");
    }
  }

  value(expr: Expr): WgslValue {
    const term = this.#find((scope) => scope.values.get(expr)) ?? this.#compute(expr);
    this.scope.values.set(expr, term);
    return term;
  }

  /** `expr` as WGSL. With `vector`, a scalar is splatted to a `vec4`. */
  code(expr: Expr, vector = false): string {
    const term = this.value(expr);
    return vector && !term.vector ? `vec4(${term.code})` : term.code;
  }

  /** `typedOp` on scalars that the schedule has named. */
  apply(typedOp: TypedOp, operands: readonly string[]): string {
    const helper = helperFor(typedOp);
    return helper ? `${this.prelude.helper(helper)}(${operands.join(", ")})` : spell(typedOp, operands, false);
  }

  /**
   * An array subscript. A negative constant can occur under a guard that never holds, and WGSL would reject it as a
   * literal.
   */
  subscript(position: Expr): WgslValue {
    const term = this.value(position);
    return term.literal && term.code.includes("-") ? { code: this.#atRunTime(term.code), vector: false } : term;
  }

  #perWord(buffer: Buffer): number {
    return this.packed.has(buffer) ? 32 / DTYPES[buffer.dtype].bits : 1;
  }

  #find<T>(lookup: (scope: WgslScope) => T | undefined): T | undefined {
    for (let scope: WgslScope | undefined = this.scope; scope; scope = scope.parent) {
      const found = lookup(scope);
      if (found) return found;
    }
    return undefined;
  }

  #compute(expr: Expr): WgslValue {
    const half = storedFloat16(this.k, expr);
    if (half) return this.#laneByLane(this.prelude.helper("from_float16"), [half]);
    switch (expr.op) {
      case "constant":
        return {
          code: literal(expr.value, expr.type) ?? `${this.prelude.helper("from_bits")}(${floatBits(expr.value)})`,
          vector: false,
          literal: true,
        };
      case "index":
        return this.value(this.position(expr.index, "all"));
      case "load":
        return this.#load(expr);
      case "call":
        return this.#laneByLane(this.prelude.math(expr.name, expr.operands.length), expr.operands);
      case "rarely": {
        const [condition, rare, usual] = expr.operands;
        const name = this.fresh();
        this.line(`var ${name} = ${this.code(usual)};`);
        this.block(`if (${this.code(condition)})`, () => this.line(`${name} = ${this.code(rare)};`));
        return { code: name, vector: false };
      }
      case "reduce":
      case "given":
        throw new Error(`The schedule has not supplied the value of a ${expr.op}.`);
      default:
        return this.#plainOp({ op: expr.op, from: (expr.operands.at(-1) as Expr).type, to: expr.type }, expr.operands);
    }
  }

  #plainOp(typedOp: TypedOp, operands: readonly Expr[]): WgslValue {
    const hasZero = operands.some((operand) => operand.op === "constant" && operand.value === 0);
    if (typedOp.op === "mul" && typedOp.to === "f32" && hasZero) return this.value(timesZero(this.k, operands));
    const helper = helperFor(typedOp);
    if (helper) return this.#laneByLane(this.prelude.helper(helper), operands);
    const vector = operands.map((operand) => this.value(operand).vector).includes(true);
    const codes = operands.map((operand) => {
      const code = this.code(operand, vector);
      if (!mayRegroup(typedOp.op, operands, operand)) return code;
      return `${this.prelude.helper(vector ? "opaque4" : "opaque")}(${code})`;
    });
    // An op on literals alone would be a constant expression, in which an overflow is a compile error.
    if (operands.every((operand) => this.value(operand).literal)) codes[0] = this.#atRunTime(codes[0]);
    const code = spell(typedOp, codes, vector);
    // Positions read better as formulas than as a name for each typedOp.
    const inline = typedOp.from === "i32" && !vector && code.length <= LONGEST_FORMULA;
    return { code: inline ? `(${code})` : this.let(code), vector };
  }

  #laneByLane(name: string, operands: readonly Expr[]): WgslValue {
    const terms = operands.map((operand) => this.value(operand));
    const call = (lane: string): string =>
      `${name}(${terms.map(({ code, vector }) => (vector ? `${code}.${lane}` : code)).join(", ")})`;
    const vector = terms.some((term) => term.vector);
    return { code: this.let(vector ? `vec4(${LANE_NAMES.map(call).join(", ")})` : call("")), vector };
  }

  /**
   * The element `at` of the binding `name`, or its last if `at` is outside. A driver may trap on a read out of bounds.
   */
  clamped(name: string, at: string): string {
    const length = this.#fixedLengths.get(name);
    return `${name}[min(u32(${at}), ${length ? `${length}u` : `arrayLength(&${name})`} - 1u)]`;
  }

  /** An entry of a binding is a word or a `vec4` of words, and a word may hold several elements. This picks how to read them. */
  #load(load: LoadExpr): WgslValue {
    const { buffer, index } = load;
    const wide = this.binding(buffer).form === "wide";
    const perEntry = this.#perWord(buffer) * (wide ? LANE_NAMES.length : 1);
    if (perEntry === LANE_NAMES.length && this.lanes && isAligned(index, this.lanes)) return this.#loadWholeEntry(load);
    const split = perEntry > 1 && !this.lanes ? splitIndex(index, perEntry) : undefined;
    return split ? this.#loadFromEntry(load, split.whole, split.rest) : this.#loadEachLane(load);
  }

  /** The four lanes are the four elements of one entry. */
  #loadWholeEntry(load: LoadExpr): WgslValue {
    const { buffer, index } = load;
    const entry = this.#readEntry(load, this.code(this.k.shr(this.position(index, "first"), 2)));
    if (this.binding(buffer).form === "wide") return this.#loaded(buffer, entry, true);
    const word = this.let(entry);
    const lanes = LANE_NAMES.map((_, lane) => this.#elementOf(buffer, word, lane));
    return this.#loaded(buffer, `vec4(${lanes.join(", ")})`, true);
  }

  /** The element is at a constant `offset` in the entry at `index`. Loads from the same entry share one fetch. */
  #loadFromEntry(load: LoadExpr, index: Index, offset: number): WgslValue {
    const { buffer } = load;
    const position = this.position(index, "first");
    const fetch = getOrCompute(this.#fetches, `${buffer.id} ${position.id}`, () => this.k.given("entry", "u32"));
    if (!this.#find((scope) => scope.values.get(fetch)))
      this.bind(fetch, this.let(this.#readEntry(load, this.subscript(position).code)));
    const element = this.#elementOf(buffer, this.code(fetch), offset);
    const needsDecoding = scalarTypeOf(buffer.dtype) === "bool" || this.#perWord(buffer) > 1;
    return needsDecoding ? this.#loaded(buffer, element, false) : { code: element, vector: false };
  }

  /** The general case: each lane finds its entry, and its place in that, at run time. */
  #loadEachLane(load: LoadExpr): WgslValue {
    const { buffer, index } = load;
    const wide = this.binding(buffer).form === "wide";
    const perWord = this.#perWord(buffer);
    const elementAt = (at: string): string => {
      const wordAt = perWord === 1 ? at : `(${at} >> ${Math.log2(perWord)}u)`;
      const word = wide ? `${this.#readEntry(load, `${wordAt} >> 2u`)}[${wordAt} & 3i]` : this.#readEntry(load, wordAt);
      return this.#fieldOf(buffer, word, `u32(${at} & ${perWord - 1}i) * ${32 / perWord}u`);
    };
    const { code, vector } = this.subscript(this.position(index, "all"));
    if (!vector) return this.#loaded(buffer, elementAt(code), false);
    const lanes = LANE_NAMES.map((lane) => elementAt(`${code}.${lane}`));
    return this.#loaded(buffer, `vec4(${lanes.join(", ")})`, true);
  }

  #readEntry({ buffer, operands: [guard] }: LoadExpr, at: string): string {
    const { name } = this.binding(buffer);
    return this.staysInLoops && !guard ? `${name}[${at}]` : this.clamped(name, at);
  }

  /** The element at a constant `offset` in `entry`. */
  #elementOf(buffer: Buffer, entry: string, offset: number): string {
    const perWord = this.#perWord(buffer);
    const word = this.binding(buffer).form === "wide" ? `${entry}.${LANE_NAMES[Math.floor(offset / perWord)]}` : entry;
    return this.#fieldOf(buffer, word, `${(offset % perWord) * (32 / perWord)}u`);
  }

  /** The element that starts at the bit `shift` of `word`. */
  #fieldOf(buffer: Buffer, word: string, shift: string): string {
    const perWord = this.#perWord(buffer);
    return perWord === 1 ? word : `extractBits(${word}, ${shift}, ${32 / perWord}u)`;
  }

  /** Names what was read from `buffer`. A bool is stored as a number, so it is compared with 0. */
  #loaded(buffer: Buffer, code: string, vector: boolean): WgslValue {
    const type = scalarTypeOf(buffer.dtype);
    return { code: this.let(type === "bool" ? `${code} != ${typeName(storedType(type), vector)}()` : code), vector };
  }
}
