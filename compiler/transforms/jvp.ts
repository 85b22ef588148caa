import type { Graph, Value } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { labelOf } from "../ir/names.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder, primitiveOf } from "../ops/index.ts";
import { type Mask, present } from "../ops/masks.ts";
import type { Duals, Tangent, Transforms } from "../ops/primitive.ts";
import { splice, withoutDeadCode } from "../ops/walk.ts";
import { withRegisteredGradient } from "./registered.ts";

/** In `reverse` mode the tangents are never computed, only transposed. */
export type Mode = "forward" | "reverse";

/** The `mode`, and the transforms for the rules of ops with regions, whose `jvp` is in that mode too. */
interface Differentiation {
  readonly mode: Mode;
  readonly transforms: Transforms;
}

/** Emits the ops of `graph` together with their tangents. */
function differentiate(
  b: Emitter,
  how: Differentiation,
  graph: Graph,
  primals: readonly Value[],
  seeds: readonly Tangent[],
): Duals {
  if (graph.optimized) {
    fail("not-differentiable", `@${graph.name} has been optimized, so its stopGradient barriers may be gone.`);
  }
  const pair = ({ outputs, tangents }: Duals) => outputs.map((value, i) => ({ value, tangent: tangents[i] }));
  const results = splice(b, graph, pair({ outputs: primals, tangents: seeds }), (_, op, duals) => {
    const inputs = duals.map((dual) => dual.value);
    const tangents = duals.map((dual) => dual.tangent);
    const { origin } = b;
    const gradientOf = origin.location?.marks?.gradientOf ?? labelOf(op);
    /** What a rule emits is part of the gradient, but for the op itself and its body. */
    const forward = <T>(emit: () => T): T => {
      const inRule = b.origin;
      b.origin = origin;
      const made = emit();
      b.origin = inRule;
      return made;
    };
    const primal = (): Value[] => forward(() => b.repeat(op, inputs));
    // One that an earlier reverse pass left behind acts on zeros, and must not be taken for a tangent of this pass.
    if (op.kind === "custom_linear")
      return pair({ outputs: op.results.map(({ type }) => b.zeros(type)), tangents: [] });
    const registered =
      how.mode === "reverse" && tangents.some(Boolean) && withRegisteredGradient(b, op, inputs, tangents);
    if (registered) return pair(registered);
    const { jvp } = primitiveOf(op.kind);
    if (!jvp || !tangents.some(Boolean)) return pair({ outputs: primal(), tangents: [] });
    const { attributes, regions } = op;
    const rule = (): Duals =>
      jvp(b, {
        transforms: how.transforms,
        inputs,
        tangents,
        attributes,
        regions,
        primal,
        differentiate: (...args) => forward(() => differentiate(b, how, ...args)),
      });
    // The rule of a loop, a branch or a call emits the forward ops of its regions too.
    return pair(regions.length > 0 && op.kind !== "composite" ? rule() : b.marking({ gradientOf }, rule));
  });
  return { outputs: results.map((dual) => dual.value), tangents: results.map((dual) => dual.tangent) };
}

function checkComputable(graph: Graph): void {
  const opaque = graph.operations.find((op) => op.kind === "custom_linear");
  if (!opaque) return;
  fail(
    "not-differentiable",
    `Forward mode cannot pass through ${opaque.attributes.name}, because customVjp gives it only a reverse rule. ` +
      "Use grad, vjp or jacrev, or define it with customJvp.",
    opaque.location,
  );
}

export interface JvpGraph {
  /** From the inputs and the tangents of the `active` ones, to the outputs and those tangents that are not zero. */
  readonly graph: Graph;
  /** Which outputs have a tangent. */
  readonly active: readonly boolean[];
}

/** Forward-mode differentiation with respect to the `active` parameters. */
export function jvpWith(how: Differentiation, graph: Graph, active: Mask, forced: Mask = []): JvpGraph {
  const b = new Emitter(newBuilder(graph.name));
  const primals = graph.parameters.map(({ type }) => b.builder.addParameter(type));
  const seeds = primals.map(({ type }, i) => (active[i] ? b.builder.addParameter(type) : undefined));
  const { outputs, tangents: found } = differentiate(b, how, graph, primals, seeds);
  const tangents = outputs.map(({ type }, i) => found[i] ?? (forced[i] ? b.zeros(type) : undefined));
  const live = withoutDeadCode(b.builder.finalize([...outputs, ...present(tangents)]));
  if (how.mode === "forward") checkComputable(live);
  return { graph: live, active: tangents.map(Boolean) };
}
