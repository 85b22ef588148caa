import type { Graph, Operation, Value } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { labelOf } from "../ir/names.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder, primitiveOf } from "../ops/index.ts";
import { definedOnly, type Mask } from "../ops/masks.ts";
import type { Duals, Tangent, Transforms } from "../ops/primitive.ts";
import { walkAndEmit, withoutDeadCode } from "../ops/walk.ts";
import { withRegisteredGradient } from "./registered.ts";

// Forward-mode differentiation: copies a graph, and emits each op's tangent beside it with the op's `jvp` rule.

/** In `reverse` mode the tangent ops never run: they are only there to be transposed. */
export type Mode = "forward" | "reverse";

/** The `mode`, and the transforms for the rules of ops with regions, whose `jvp` is in that mode too. */
interface JvpContext {
  readonly mode: Mode;
  readonly transforms: Transforms;
}

/** Emits `op` together with its tangents. An empty list of tangents means that all are zero. */
function differentiateOp(b: Emitter, context: JvpContext, op: Operation, inputs: Value[], tangents: Tangent[]): Duals {
  // A `custom_linear` that an earlier reverse pass left behind acts on zeros. It must not be taken for a tangent of
  // this pass.
  if (op.kind === "custom_linear") return { outputs: op.results.map(({ type }) => b.zeros(type)), tangents: [] };

  const isActive = tangents.some(Boolean);
  if (isActive && context.mode === "reverse") {
    const registered = withRegisteredGradient(b, op, inputs, tangents);
    if (registered) return registered;
  }
  const { jvp } = primitiveOf(op.kind);
  if (!jvp || !isActive) return { outputs: b.clone(op, inputs), tangents: [] };

  // What the rule emits is marked as the gradient of `op`, except for `op` itself and its body, which keep this origin.
  const { origin } = b;
  const applyRule = (): Duals =>
    jvp(b, {
      transforms: context.transforms,
      inputs,
      tangents,
      attributes: op.attributes,
      regions: op.regions,
      primal: () => b.withOrigin(origin, () => b.clone(op, inputs)),
      differentiate: (...args) => b.withOrigin(origin, () => differentiate(b, context, ...args)),
    });
  // The rule of a loop, a branch or a call also emits the forward ops of its regions, so it is not marked.
  if (op.regions.length > 0 && op.kind !== "composite") return applyRule();
  return b.withMarks({ gradientOf: origin.location?.marks?.gradientOf ?? labelOf(op) }, applyRule);
}

const zipDuals = ({ outputs, tangents }: Duals) => outputs.map((value, i) => ({ value, tangent: tangents[i] }));

/** Emits the ops of `graph` together with their tangents. */
function differentiate(
  b: Emitter,
  context: JvpContext,
  graph: Graph,
  primals: readonly Value[],
  seeds: readonly Tangent[],
): Duals {
  if (graph.optimized) {
    fail("not-differentiable", `@${graph.name} has been optimized, so its stopGradient barriers may be gone.`);
  }
  const results = walkAndEmit(b, graph, zipDuals({ outputs: primals, tangents: seeds }), (_, op, duals) => {
    const inputs = duals.map((dual) => dual.value);
    const tangents = duals.map((dual) => dual.tangent);
    return zipDuals(differentiateOp(b, context, op, inputs, tangents));
  });
  return { outputs: results.map((dual) => dual.value), tangents: results.map((dual) => dual.tangent) };
}

function checkForwardMode(graph: Graph): void {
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
  /** `(inputs, tangents of active inputs) -> (outputs, tangents of active outputs)`. */
  readonly graph: Graph;
  /** Which outputs have a tangent. */
  readonly active: readonly boolean[];
}

/** Forward-mode differentiation with respect to the `active` parameters. */
export function jvpWith(context: JvpContext, graph: Graph, active: Mask, forced: Mask = []): JvpGraph {
  const b = new Emitter(newBuilder(graph.name));
  const primals = graph.parameters.map(({ type }) => b.builder.addParameter(type));
  const seeds = primals.map(({ type }, i) => (active[i] ? b.builder.addParameter(type) : undefined));
  const { outputs, tangents: found } = differentiate(b, context, graph, primals, seeds);
  const tangents = outputs.map(({ type }, i) => found[i] ?? (forced[i] ? b.zeros(type) : undefined));
  const live = withoutDeadCode(b.builder.finalize([...outputs, ...definedOnly(tangents)]));
  if (context.mode === "forward") checkForwardMode(live);
  return { graph: live, active: tangents.map(Boolean) };
}
