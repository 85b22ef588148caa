import { memoized } from "../../ir/maps.ts";
import type { Code, Local, ValueType, WasmModule } from "../binaryen/builder.ts";
import { int, Matrix, Place, type Term, type TermLike, type TermType, termOf, Vector, valueTypeOf } from "./terms.ts";

/** Writes the statements of one wasm function, in order. */
export class ProcedureWriter {
  readonly w: WasmModule;
  statements: Code[] = [];
  readonly #local: (type: ValueType) => Local;

  constructor(w: WasmModule, local: (type: ValueType) => Local) {
    this.w = w;
    this.#local = local;
  }

  /** A new variable, which has the value that `initial` has now. */
  let(initial: Term): Place {
    const variable = variableIn(this.#local(valueTypeOf(initial.type)), initial.type);
    this.set(variable, initial);
    return variable;
  }

  /** A view whose address and steps are computed now. */
  view<V extends Vector | Matrix>(view: V): V {
    return withParts(view, (part) => this.let(part));
  }

  set(place: Place, value: TermLike): void {
    this.statements.push(place.store(this.w, termOf(place.type, value).code(this.w)));
  }

  add(place: Place, value: TermLike): void {
    this.set(place, place.add(value));
  }

  swap(a: Place, b: Place): void {
    const saved = this.let(a);
    this.set(a, b);
    this.set(b, saved);
  }

  #block(body: () => void): Code[] {
    const outer = this.statements;
    const inner: Code[] = [];
    this.statements = inner;
    body();
    this.statements = outer;
    return inner;
  }

  if(condition: Term, then: () => void, otherwise?: () => void): void {
    this.statements.push(this.w.if(condition.code(this.w), this.#block(then), otherwise && this.#block(otherwise)));
  }

  while(condition: Term, body: () => void): void {
    this.statements.push(this.w.while(() => condition.code(this.w), this.#block(body)));
  }

  /** Counts from `start` to before `end`, which is evaluated once. */
  for(start: TermLike, end: TermLike, body: (i: Term) => void, step = 1): void {
    const counter = this.let(int(start));
    this.while(counter.lt(this.let(int(end))), () => {
      body(counter);
      this.add(counter, step);
    });
  }

  /** Cuts `0 … count` into blocks of `size`, of which the last may be shorter. */
  blocks(count: Term, size: number, body: (start: Term, length: Term) => void): void {
    this.for(0, count, (start) => body(start, this.let(count.sub(start).min(size))), size);
  }
}

const variableIn = (local: Local, type: TermType): Place =>
  new Place(
    type,
    (w) => w.get(local),
    (w, value) => w.set(local, value),
  );

type ProcedureArgument = Term | Vector | Matrix;

/** `x` with each of the terms that it consists of replaced, in order. */
function withParts<T extends ProcedureArgument>(x: T, replace: (part: Term) => Term): T {
  if (x instanceof Matrix)
    return new Matrix(x.type, replace(x.address), replace(x.rowStep), replace(x.columnStep)) as T;
  return (x instanceof Vector ? new Vector(x.type, replace(x.address), replace(x.step)) : replace(x)) as T;
}

/** A number that is passed is an i32. */
type Passed<Parameters> = { [I in keyof Parameters]: Parameters[I] extends Term ? TermLike : Parameters[I] };

export type Procedure<Parameters extends ProcedureArgument[]> = (
  p: ProcedureWriter,
  ...args: Passed<Parameters>
) => void;

/** The functions of a module that are defined, or are being defined and so may call themselves. */
const begun = memoized((_: WasmModule) => new Set<string>());

/**
 * A function of the module, which is defined when it is first called with arguments of some types. Sizes are arguments,
 * so one copy serves every shape. An engine optimises a function only between calls, so each hot loop should have its
 * own.
 */
export function procedure<Parameters extends ProcedureArgument[]>(
  stem: string,
  body: (p: ProcedureWriter, ...parameters: Parameters) => void,
): Procedure<Parameters> {
  return (caller, ...passed) => {
    const { w } = caller;
    const args = (passed as (ProcedureArgument | number)[]).map((x) => (typeof x === "number" ? int(x) : x));
    const parts: Term[] = [];
    for (const arg of args) withParts(arg, (part) => parts[parts.push(part) - 1]);
    const name = [stem, ...args.map(({ type }) => type).filter((type) => type !== "i32")].join("_");
    if (!begun(w).has(name)) {
      begun(w).add(name);
      const types = parts.map(({ type }) => valueTypeOf(type));
      w.defineTyped(name, types, undefined, (locals, local) => {
        const p = new ProcedureWriter(w, local);
        let next = 0;
        const parameters = args.map((arg) => withParts(arg, ({ type }) => variableIn(locals[next++], type)));
        body(p, ...(parameters as Parameters));
        return p.statements;
      });
    }
    const operands = parts.map((part) => part.code(w));
    caller.statements.push(w.call(name, operands));
  };
}
