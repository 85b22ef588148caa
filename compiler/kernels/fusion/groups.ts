import { estimateDim, productOf } from "../../ir/dim.ts";
import type { Graph, Value } from "../../ir/graph.ts";
import { addTo } from "../../ir/maps.ts";
import { sizeOf } from "../../ir/types.ts";
import { ExprBuilder } from "../../loops/builder.ts";
import { scalarTypeOf } from "../../loops/expr.ts";
import { flatten, type Index, loopsOver, unflatten, type Variable, variablesOf } from "../../loops/index-math.ts";
import { asLoop, extentOf, tripIndex } from "../../loops/loops.ts";
import type { TargetLimits } from "../../target.ts";
import { denseOrder, findLoopSplit, replaceVariable, solveFor } from "./alignment.ts";
import { explainBlocker, type FusionBlocker } from "./blockers.ts";
import { baseOf, type FusionNode, type Inlining, reducedShapeOf, shapeOf } from "./nodes.ts";
import { mayBeFewRows } from "./prologue.ts";
import { ElementReader } from "./reader.ts";

// The second step of fusion puts nodes into groups, each of which becomes one loop nest. There is one rule: a node may
// join the nest of its producer if it reads only the element that the nest is computing. Given a nest that computes
// t[i, j]:
//
//   y[i, j] = t[i, j] + b[j]         joins it
//   z[i, j] = t[i, j] + t[j, i]      does not, since it also reads another element
//
// The test compares flat index expressions, so it sees through any reshape or transpose. The same rule gives matmul
// epilogues, kernels with several results, and softmax as one kernel.

/** A node within a group. `index` and `inner` give its output and reduced positions in terms of the group's loops. */
export interface GroupMember {
  readonly node: FusionNode;
  readonly index: readonly Index[];
  readonly inner: readonly Index[];
  /**
   * In a reduction, whether it has an element for each inner iteration too, as the `exp` of a softmax does. Otherwise
   * it has one for each row.
   */
  readonly spansInnerLoops: boolean;
  /** The stored values that it reads, each with the row-major position of the read. */
  readonly reads: readonly { readonly value: Value; readonly flat: Index }[];
}

export interface FusionGroup {
  readonly kind: FusionNode["lowering"]["kind"];
  /** Groups run in the order of their positions, which are all different. */
  position: number;
  readonly outer: readonly Variable[];
  readonly inner: readonly Variable[];
  /** In program order. */
  members: GroupMember[];
}

// Keeps the locals of a kernel within what engines accept, even if every op is a long polynomial.
const MAX_GROUP_OPS = 96;

// Each reduction sweeps the row and recomputes its operands, so code and time grow with the square of their number.
const MAX_REDUCTIONS = 8;

export const resultOf = ({ node }: GroupMember): Value => node.op.results[0];
export const flatIndexOf = ({ node, index }: GroupMember): Index => flatten(index, shapeOf(node));

const flatOver = (variables: readonly Variable[]): Index => tripIndex(variables.map(asLoop));

/** Assigns each node to a group. The constructor does the work, and leaves `groups` in the order in which they must run. */
export class Fusion {
  readonly groups = new Set<FusionGroup>();
  readonly #inlined: Inlining["inlined"];
  readonly #limits: TargetLimits;
  readonly #results: ReadonlySet<Value>;
  readonly #readers = new Map<Value, FusionNode[]>();
  /** For each value, the `order` of the latest node that updates it. */
  readonly #lastUpdate = new Map<Value, number>();
  readonly #groupOf = new Map<Value, FusionGroup>();
  /** What kept each node out of the groups that it reads. */
  readonly #blockers = new Map<FusionNode, Map<FusionGroup, FusionBlocker | undefined>>();

  constructor(graph: Pick<Graph, "results">, { nodes, inlined }: Inlining, limits: TargetLimits) {
    this.#inlined = inlined;
    this.#limits = limits;
    this.#results = new Set(graph.results);
    const live = nodes.filter(({ op }) => sizeOf(op.results[0].type) !== 0);
    for (const node of live) for (const source of node.sources) addTo(this.#readers, source, node);
    for (const node of live) this.#place(node);
    const ordered = [...this.groups].sort((a, b) => a.position - b.position);
    this.groups.clear();
    for (const group of ordered) this.groups.add(group);
  }

  /** Whether the result of `member` is needed outside `members`, and so must be stored. */
  escapes(member: GroupMember, members: readonly GroupMember[]): boolean {
    const value = resultOf(member);
    const readers = this.#readers.get(value) ?? [];
    return this.#results.has(value) || readers.some((reader) => !members.some(({ node }) => node === reader));
  }

  /** Each value that `group` reads from another group, and why the two are apart. */
  blockersOf(group: FusionGroup): Map<Value, string> {
    const blockers = new Map<Value, string>();
    for (const { node } of group.members) {
      for (const source of node.sources) {
        const producer = this.#groupOf.get(source);
        if (!producer || producer === group || blockers.has(source)) continue;
        const blocker = blockerOfKind(node.lowering.kind) ?? this.#blockers.get(node)?.get(producer) ?? "later";
        const member = producer.members.find((own) => resultOf(own) === source);
        blockers.set(source, explainBlocker(blocker, member?.node.materializeReason));
      }
    }
    return blockers;
  }

  /** Adds `node` to the group of its last producer, or to a new group. Then pulls its other producers into that group. */
  #place(node: FusionNode): void {
    const outer = loopsOver(shapeOf(node));
    const inner = loopsOver(reducedShapeOf(node));
    const unfused = this.#newMember(node, outer.index, inner.index, false);
    const { kind } = node.lowering;
    const fusible = kind === "element" || kind === "reduce";
    const producers = unfused.reads.map(({ value }) => this.#groupOf.get(value)).filter((own) => own !== undefined);
    if (kind === "element") this.#hoistBeforeProduct(unfused, outer.variables, producers);

    // Everything else that the node reads is ready before the last of its producers, so joining that makes no cycle.
    const last = producers.reduce<FusionGroup | undefined>((a, b) => (a && a.position > b.position ? a : b), undefined);
    const joined = fusible && last ? this.#tryJoin(unfused, [...outer.variables, ...inner.variables], last) : undefined;
    let group: FusionGroup;
    if (last && typeof joined === "object") {
      group = last;
      group.members.push(joined);
    } else {
      group = this.#newGroup(unfused, outer.variables, inner.variables);
      this.groups.add(group);
    }

    const base = baseOf(node.op, node.lowering);
    if (base) this.#lastUpdate.set(base, node.order);
    if (kind !== "check") this.#groupOf.set(node.op.results[0], group);
    if (!fusible) return;

    const reasons = new Map<FusionGroup, FusionBlocker | undefined>();
    if (last && typeof joined === "string") reasons.set(last, joined);
    for (const producer of new Set(producers)) {
      if (producer === group) continue;
      const blocker = this.#tryAbsorb(group, producer, node);
      if (producer !== last || producer.kind === "element") reasons.set(producer, blocker);
    }
    if (reasons.size > 0) this.#blockers.set(node, reasons);
  }

  /**
   * In `matmul(x, w) * (a * b)`, the scales `a * b` come after the product, and would keep the multiplication out of its
   * epilogue. So smaller maps among the `producers` of `unfused` move ahead of the product, if they can run that early.
   */
  #hoistBeforeProduct(unfused: GroupMember, variables: readonly Variable[], producers: readonly FusionGroup[]): void {
    const ordered = [...new Set(producers)].sort((a, b) => a.position - b.position);
    const product = ordered.findLast(({ kind }) => kind !== "element");
    if (product?.kind !== "contraction") return;
    const maps = ordered.filter(({ position }) => position > product.position);
    // This falls between the product and the node before it, and differs for each map.
    const earlier = (map: FusionGroup): number => product.position - 1 / (map.members[0].node.order + 2);
    const isReady = (map: FusionGroup, source: Value): boolean => {
      const producer = this.#groupOf.get(source);
      return !producer || producer === map || producer.position < earlier(map);
    };
    const canMove = (map: FusionGroup): boolean =>
      estimateDim(extentOf(map.outer)) < estimateDim(extentOf(product.outer)) &&
      map.members.every(({ node }) => [...node.sources].every((source) => isReady(map, source)));
    if (maps.length === 0 || !maps.every(canMove)) return;
    if (typeof this.#tryJoin(unfused, variables, product) === "string") return;
    for (const map of maps) map.position = earlier(map);
  }

  /**
   * Whether `node` combines two products of one input and feeds a third, as in `matmul(silu(gate) * up, down)`. Fusing
   * it into the epilogue of `up` would make `up` depend on `gate`. Left unfused, it lets those two share a launch, and
   * it can be the prologue of `down`.
   */
  #gatesSiblings(node: FusionNode, group: FusionGroup): boolean {
    const inputOf = (own: FusionGroup | undefined): Value | undefined =>
      own?.members.find((member) => member.node.op.kind === "matmul")?.node.op.inputs[0];
    const input = this.#limits.costlyLaunches ? inputOf(group) : undefined;
    if (!input || !mayBeFewRows(productOf(input.type.shape.slice(0, -1)))) return false;
    const others = [...node.sources].map((source) => this.#groupOf.get(source)).filter((own) => own !== group);
    const readers = this.#readers.get(node.op.results[0]) ?? [];
    return others.some((own) => inputOf(own) === input) && readers.some(({ op }) => op.kind === "matmul");
  }

  /** Returns the node of `unfused` as a member of `group`, or the reason why it cannot be one. It changes nothing. */
  #tryJoin(unfused: GroupMember, variables: readonly Variable[], group: FusionGroup): GroupMember | FusionBlocker {
    if (this.#gatesSiblings(unfused.node, group)) return "siblings";
    const aligned = this.#align(unfused, variables, group);
    return typeof aligned === "string" ? aligned : (this.#exceededLimit([...group.members, aligned]) ?? aligned);
  }

  /** Starts a group with one member. A loop is split in two where that removes a division, which would prevent vectorising. */
  #newGroup(member: GroupMember, outer: readonly Variable[], inner: readonly Variable[]): FusionGroup {
    const { node, reads } = member;
    const split = findLoopSplit(reads.map(({ flat }) => flat));
    if (!split) return { kind: node.lowering.kind, position: node.order, outer, inner, members: [member] };
    const { variable, parts } = split;
    const substitute = (position: Index): Index => replaceVariable(position, variable, flatOver(parts));
    const refined = (variables: readonly Variable[]): Variable[] =>
      variables.flatMap((each) => (each === variable ? parts : each));
    const rewritten = this.#newMember(node, member.index.map(substitute), member.inner.map(substitute), false);
    return this.#newGroup(rewritten, refined(outer), refined(inner));
  }

  /** Places `node` at `index`, and finds what it reads there by a dry run of its lowering. */
  #newMember(
    node: FusionNode,
    index: readonly Index[],
    inner: readonly Index[],
    spansInnerLoops: boolean,
  ): GroupMember {
    const reads: { value: Value; flat: Index }[] = [];
    const k = new ExprBuilder();
    const reader = new ElementReader(k, this.#inlined, (value, flat) => {
      reads.push({ value, flat });
      return k.given("element", scalarTypeOf(value.type.dtype));
    });
    const { lowering } = node;
    if (lowering.kind === "element" || lowering.kind === "reduce") lowering.at(k, reader.point(node.op, index, inner));
    return { node, index, inner, spansInnerLoops, reads };
  }

  /** Rewrites the indices of `unfused`, which are in terms of `variables`, in terms of the loops of `group`. */
  #align(unfused: GroupMember, variables: readonly Variable[], group: FusionGroup): GroupMember | FusionBlocker {
    const { node } = unfused;
    const reduces = node.lowering.kind === "reduce";
    if (group.kind === "writes") return "update";
    if (group.kind === "attention") return "attention";
    if (reduces && group.kind !== "reduce") return "reduction";
    // Pick one read of a member. Equating its position with the position that the member computes determines
    // `variables`.
    const links = unfused.reads
      .map(({ value, flat }) => ({ member: group.members.find((own) => resultOf(own) === value), flat }))
      .filter((link): link is { member: GroupMember; flat: Index } => link.member !== undefined);
    const { member, flat } = links.find((link) => link.member.spansInnerLoops) ?? links[0];
    const order = denseOrder(flat, sizeOf(resultOf(member).type));
    if (!order) return "elsewhere";

    // Variables that the read does not mention are broadcast. Only a reduced row allows that, as in `x / sum(x)`.
    const rest = variables.filter((variable) => !order.includes(variable));
    const runsAlongRow = !member.spansInnerLoops && group.kind === "reduce" && extentOf(rest) === extentOf(group.inner);
    if (rest.length > 0 && !runsAlongRow) return "broadcast";
    const solution = new Map([...solveFor(order, flatIndexOf(member)), ...solveFor(rest, flatOver(group.inner))]);
    const move = (position: Index): Index => solution.get(position.terms[0]?.atom as Variable) ?? position;
    const spansInnerLoops = member.spansInnerLoops || rest.length > 0;
    const moved = this.#newMember(node, unfused.index.map(move), unfused.inner.map(move), spansInnerLoops && !reduces);

    const sameRows = (): boolean =>
      sizeOf(resultOf(moved).type) === extentOf(group.outer) &&
      moved.index.flatMap(variablesOf).every((variable) => group.outer.includes(variable));
    if (reduces && !(spansInnerLoops && sameRows())) return "rows";
    // All members of an elementwise group keep one row-major order, so that `#tryAbsorb` can move them together.
    if (group.kind === "element" && flatIndexOf(moved).key !== flatIndexOf(member).key) return "order";
    return readsOnlyCurrentElement([moved], group.members) ? moved : "elsewhere";
  }

  /**
   * Moves the elementwise group `map` into the later `group`, or returns why it cannot. No node up to `latest` may need
   * its results sooner.
   */
  #tryAbsorb(group: FusionGroup, map: FusionGroup, latest: FusionNode): FusionBlocker | undefined {
    if (map.kind !== "element") return map.kind === "writes" ? "update" : "later";
    // Do not move a read of x below an in-place update of x: the update would have to copy x first.
    const isUpdatedLater = (source: Value): boolean => (this.#lastUpdate.get(source) ?? -1) > map.position;
    if (map.members.some(({ node }) => [...node.sources].some(isUpdatedLater))) return "overwritten";
    const values = map.members.map(resultOf);
    const canWait = (reader: FusionNode): boolean =>
      reader.order > latest.order || [...map.members, ...group.members].some(({ node }) => node === reader);
    if (!values.every((value) => (this.#readers.get(value) ?? []).every(canWait))) return "sooner";

    const flat = group.members.flatMap(({ reads }) => reads).find(({ value }) => values.includes(value))?.flat;
    const order = flat && denseOrder(flat, extentOf(map.outer));
    if (!flat || !order) return "elsewhere";
    const covers = (variables: readonly Variable[]): boolean =>
      order.length === variables.length && variables.every((variable) => order.includes(variable));
    const spansInnerLoops = !covers(group.outer);
    if (spansInnerLoops && !(group.kind === "reduce" && covers([...group.outer, ...group.inner]))) return "broadcast";
    if (group.kind === "element" && flat.key !== flatOver(group.outer).key) return "order";

    const moved = map.members.map(({ node }) =>
      this.#newMember(node, unflatten(flat, shapeOf(node)), [], spansInnerLoops),
    );
    const members = [...moved, ...group.members].sort((a, b) => a.node.order - b.node.order);
    // A product reads its factors at many positions, and `reads` does not list those.
    const feedsProduct = group.members.some(
      ({ node }) => node.lowering.kind === "contraction" && values.some((value) => node.sources.has(value)),
    );
    if (feedsProduct) return "factor";
    const blocker = readsOnlyCurrentElement(group.members, moved) ? this.#exceededLimit(members) : "elsewhere";
    if (blocker) return blocker;
    group.members = members;
    this.groups.delete(map);
    for (const value of values) this.#groupOf.set(value, group);
    return undefined;
  }

  /** Returns the limit that `members` would exceed as one kernel, if any. */
  #exceededLimit(members: readonly GroupMember[]): FusionBlocker | undefined {
    if (members.reduce((sum, { node }) => sum + node.opCount, 0) > MAX_GROUP_OPS) return "code";
    if (members.filter(({ node }) => node.lowering.kind === "reduce").length > MAX_REDUCTIONS) return "code";
    const hasWidth = (width: FusionNode["width"]): boolean => members.some(({ node }) => node.width === width);
    if (hasWidth("wide") && hasWidth("vector")) return "width";

    // Most groups pass a quick upper bound, and need no exact count of their buffers.
    const bound = members.reduce((sum, { node }) => sum + node.sources.size + 1, 0);
    if (bound <= this.#limits.buffers) return undefined;
    const buffers = new Set<Value>();
    for (const { node } of members) for (const source of node.sources) buffers.add(source);
    for (const member of members) {
      if (this.escapes(member, members)) buffers.add(resultOf(member));
      else buffers.delete(resultOf(member));
    }
    return buffers.size <= this.#limits.buffers ? undefined : "buffers";
  }
}

/** Returns why a node of this kind never joins its producer, or `undefined` if it may. */
function blockerOfKind(kind: FusionGroup["kind"]): FusionBlocker | undefined {
  if (kind === "element" || kind === "reduce") return undefined;
  if (kind === "attention") return "attention";
  if (kind === "contraction") return "factor";
  return kind === "writes" ? "update" : "effect";
}

/** Whether `readers` read the result of each of `members` only at the element that this member is computing. */
function readsOnlyCurrentElement(readers: readonly GroupMember[], members: readonly GroupMember[]): boolean {
  const isCurrentElement = ({ value, flat }: GroupMember["reads"][number]): boolean =>
    members.every((member) => resultOf(member) !== value || flatIndexOf(member).key === flat.key);
  return readers.every(({ reads }) => reads.every(isCurrentElement));
}
