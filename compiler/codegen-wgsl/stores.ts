import { DTYPES } from "../ir/dtype.ts";
import { type Expr, type Reducer, scalarTypeOf } from "../loops/expr.ts";
import type { Store } from "../loops/routine.ts";
import { atomicType, storedType, typeName } from "./syntax.ts";
import type { WgslWriter } from "./writer.ts";

const ATOMICS: Partial<Record<Reducer, string>> = {
  add: "atomicAdd",
  min: "atomicMin",
  max: "atomicMax",
  and: "atomicAnd",
  or: "atomicOr",
};

/**
 * Most integer updates are one atomic operation. WGSL has none for floats, for products, or for a sum that wraps at
 * fewer than 32 bits. Those use a compare-and-swap loop.
 */
function combineAtomically(
  w: WgslWriter,
  { buffer, value, combine }: Required<Pick<Store, "buffer" | "value" | "combine">>,
  place: string,
): void {
  const { k } = w;
  const word = atomicType(buffer.dtype);
  const wrapsEarly = combine === "add" && DTYPES[buffer.dtype].bits < 32;
  const atomic = value.type === "f32" || wrapsEarly ? undefined : ATOMICS[combine];
  if (atomic) return w.line(`${atomic}(&${place}, ${w.code(k.convert(value, word))});`);
  w.value(value);
  const seen = w.fresh("seen");
  w.line(`var ${seen} = atomicLoad(&${place});`);
  w.block("loop", () => {
    const old = k.bitcast(w.named(seen, word), value.type);
    const updated = k.bitcast(k.wrap(k.binary(combine, old, value), buffer.dtype), word);
    const swap = w.let(`atomicCompareExchangeWeak(&${place}, ${seen}, ${w.code(updated)})`);
    w.line(`if (${swap}.exchanged) { break; }`);
    w.line(`${seen} = ${swap}.old_value;`);
  });
}

function write(w: WgslWriter, { buffer, index, value, combine }: Store): void {
  const { k } = w;
  const { name, form } = w.binding(buffer, true);
  const wide = form === "wide";
  const position = w.position(index, "first");
  const place = `${name}[${w.subscript(wide ? k.shr(position, 2) : position).code}]`;
  if (combine && form === "atomic") return combineAtomically(w, { buffer, value, combine }, place);
  const type = scalarTypeOf(buffer.dtype);
  const result: Expr = combine ? k.wrap(k.binary(combine, w.named(w.let(place), type), value), buffer.dtype) : value;
  const code = w.code(result, wide);
  w.line(`${place} = ${type === "bool" ? `${typeName(storedType(type), wide)}(${code})` : code};`);
}

export function writeStores(w: WgslWriter, stores: readonly Store[]): void {
  for (const store of stores) {
    if (store.condition) w.block(`if (${w.code(store.condition)})`, () => write(w, store));
    else write(w, store);
  }
}
