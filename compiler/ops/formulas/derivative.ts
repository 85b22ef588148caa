import { GraphBuilder } from "../../ir/builder.ts";
import type { DType } from "../../ir/dtype.ts";
import { workingDType } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import { Emitter } from "../emitter.ts";
import type { Tangent } from "../primitive.ts";
import { expandFormula } from "./index.ts";
import { type Algebra, type Formula, FormulaTerm } from "./term.ts";

/** The algebra whose ops are emitted with `b`. */
function graphAlgebra(b: Emitter, dtype: DType): Algebra<Value> {
  return {
    dtype,
    scalar: (value, type) => b.scalar(value, type),
    op: (kind, operands, attributes) => b.op(kind, operands, attributes),
    call: (name, operands) => {
      // Give all operands the same rank, so that they still broadcast correctly if `vmap` adds a batch axis later.
      const rank = Math.max(...operands.map(({ type }) => type.shape.length));
      const inputs = operands.map((x) => b.reshape(x, [...Array(rank - x.type.shape.length).fill(1), ...x.type.shape]));
      const inner = new Emitter(new GraphBuilder(name, b.builder.dialect));
      const parameters = inputs.map(({ type }) => inner.builder.addParameter(type));
      const body = inner.builder.finalize([expandFormula(graphAlgebra(inner, dtype), name, parameters)]);
      return b.emit("composite", inputs, { name }, [body])[0];
    },
  };
}

/** The tangent of a formula's `output`, from its `partials`. */
export function formulaTangent(
  b: Emitter,
  partials: NonNullable<Formula["partials"]>,
  { inputs, output, tangents }: { inputs: readonly Value[]; output: Value; tangents: readonly Tangent[] },
): Value {
  const { dtype, shape } = output.type;
  const algebra = graphAlgebra(b, workingDType(dtype));
  const [result, ...operands] = [output, ...inputs].map((x) => new FormulaTerm(algebra, b.convert(x, algebra.dtype)));
  const parts = tangents.map((tangent, i) => {
    if (!tangent) return undefined;
    const partial = partials[i](result, ...operands).value as Value;
    const wide = b.convert(tangent, algebra.dtype);
    return partial.type.dtype === "bool" ? b.select(partial, wide, 0) : b.mul(wide, partial);
  });
  return b.broadcast(b.convert(b.sumTangents(parts) as Value, dtype), shape);
}
