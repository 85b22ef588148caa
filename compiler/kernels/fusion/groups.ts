import { estimateDim, productOf } from "../../ir/dim.ts";
import type { Graph, Value } from "../../ir/graph.ts";
import { addTo } from "../../ir/maps.ts";
import { sizeOf } from "../../ir/types.ts";
import { ExprBuilder } from "../../loops/builder.ts";
import { scalarTypeOf } from "../../loops/expr.ts";
import { flatten, type Index, loopsOver, unflatten, type Variable, variablesOf } from "../../loops/index-math.ts";
import { asLoop, extentOf, tripIndex } from "../../loops/loops.ts";
import type { TargetLimits } from "../../target.ts";
import { denseOrder, divisionIn, replaceVariable, solve } from "./alignment.ts";
import { explainBlocker, type FusionBlocker } from "./blockers.ts";
import { baseOf, type Inlining, type Node, reducedShapeOf, shapeOf } from "./nodes.ts";
import { mayBeFewRows } from "./prologue.ts";
import { Reader } from "./reader.ts";

// The second half of fusion. Nodes share a loop nest when each reads the others only at the very element that the nest
// is working on. That is decided on the index arithmetic itself, so it sees through any reshape or transpose.

/** A node at its place in a loop nest. */
export interface Member {
  readonly node: Node;
  readonly index: readonly Index[];
  readonly inner: readonly Index[];
  /** Whether it has an element for each point of the inner loops too, rather than one for each row. */
  readonly full: boolean;
  /** Where it reads the results of other nodes. */
  readonly reads: readonly { readonly value: Value; readonly flat: Index }[];
}

export interface Group {
  readonly kind: Node["lowering"]["kind"];
  /** Groups run in the order of their positions, which are all different. */
  position: number;
  readonly outer: readonly Variable[];
  readonly inner: readonly Variable[];
  /** In program order. */
  members: Member[];
}

// Keeps the locals of a kernel within what engines accept, even if every op is a long polynomial.
const MAX_GROUP_WEIGHT = 96;

// Each sweep along a row works out again what leads to it, so code and time grow with the square of their number.
const MAX_REDUCTIONS = 8;

export const resultOf = ({ node }: Member): Value => node.op.results[0];
export const flatOf = ({ node, index }: Member): Index => flatten(index, shapeOf(node));

const flatOver = (variables: readonly Variable[]): Index => tripIndex(variables.map(asLoop));

export class Fusion {
  readonly groups = new Set<Group>();
  readonly #inlined: Inlining["inlined"];
  readonly #limits: TargetLimits;
  readonly #results: ReadonlySet<Value>;
  readonly #readers = new Map<Value, Node[]>();
  /** The place of the latest node that updates each value. */
  readonly #updated = new Map<Value, number>();
  readonly #groupOf = new Map<Value, Group>();
  /** What kept each node out of the groups that it reads. */
  readonly #refusals = new Map<Node, Map<Group, FusionBlocker | undefined>>();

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

  /** Whether anything but `members` needs the result of `member`. */
  escapes(member: Member, members: readonly Member[]): boolean {
    const value = resultOf(member);
    const readers = this.#readers.get(value) ?? [];
    return this.#results.has(value) || readers.some((reader) => !members.some(({ node }) => node === reader));
  }

  /** Each value that `group` reads from another group, and why the two are apart. */
  blockersOf(group: Group): Map<Value, string> {
    const stops = new Map<Value, string>();
    for (const { node } of group.members) {
      for (const source of node.sources) {
        const producer = this.#groupOf.get(source);
        if (!producer || producer === group || stops.has(source)) continue;
        const stop = blockerOfKind(node.lowering.kind) ?? this.#refusals.get(node)?.get(producer) ?? "later";
        stops.set(
          source,
          explainBlocker(stop, producer.members.find((member) => resultOf(member) === source)?.node.kept),
        );
      }
    }
    return stops;
  }

  #place(node: Node): void {
    const outer = loopsOver(shapeOf(node));
    const inner = loopsOver(reducedShapeOf(node));
    const alone = this.#member(node, outer.index, inner.index, false);
    const { kind } = node.lowering;
    const fusible = kind === "element" || kind === "reduce";
    const producers = alone.reads.map(({ value }) => this.#groupOf.get(value)).filter((own) => own !== undefined);
    if (kind === "element") this.#hoistBeforeProduct(alone, outer.variables, producers);
    // Everything else that the node reads is ready before the last of its producers, so joining that makes no cycle.
    const last = producers.reduce<Group | undefined>((a, b) => (a && a.position > b.position ? a : b), undefined);
    const joined = fusible && last ? this.#join(alone, [...outer.variables, ...inner.variables], last) : undefined;
    const refusals = new Map<Group, FusionBlocker | undefined>();
    if (last && typeof joined === "string") refusals.set(last, joined);
    let group: Group;
    if (last && typeof joined === "object") {
      group = last;
      group.members.push(joined);
    } else {
      group = this.#newGroup(alone, outer.variables, inner.variables);
      this.groups.add(group);
    }
    const base = baseOf(node.op, node.lowering);
    if (base) this.#updated.set(base, node.order);
    if (kind !== "check") this.#groupOf.set(node.op.results[0], group);
    for (const producer of fusible ? new Set(producers) : []) {
      if (producer === group) continue;
      const stop = this.#absorb(group, producer, node);
      if (producer !== last || producer.kind === "element") refusals.set(producer, stop);
    }
    if (refusals.size > 0) this.#refusals.set(node, refusals);
  }

  /**
   * In `matmul(x, w) * (a * b)`, the scales `a * b` come after the product, and would keep the multiplication out of its
   * epilogue. So smaller maps among the `producers` of `alone` move ahead of the product, if they can run that early.
   */
  #hoistBeforeProduct(alone: Member, variables: readonly Variable[], producers: readonly Group[]): void {
    const ordered = [...new Set(producers)].sort((a, b) => a.position - b.position);
    const product = ordered.findLast(({ kind }) => kind !== "element");
    if (product?.kind !== "contraction") return;
    const maps = ordered.filter(({ position }) => position > product.position);
    // This falls between the product and the node before it, and differs for each map.
    const earlier = (map: Group): number => product.position - 1 / (map.members[0].node.order + 2);
    const isReady = (map: Group, source: Value): boolean => {
      const producer = this.#groupOf.get(source);
      return !producer || producer === map || producer.position < earlier(map);
    };
    const canMove = (map: Group): boolean =>
      estimateDim(extentOf(map.outer)) < estimateDim(extentOf(product.outer)) &&
      map.members.every(({ node }) => [...node.sources].every((source) => isReady(map, source)));
    if (maps.length === 0 || !maps.every(canMove) || typeof this.#join(alone, variables, product) === "string") return;
    for (const map of maps) map.position = earlier(map);
  }

  /**
   * Whether `node` combines two products of one input for a third, as in `matmul(silu(gate) * up, down)`. In the epilogue of
   * `up` it would make that wait for `gate`. Left out, it lets those share a dispatch, and can be the prologue of `down`.
   */
  #gatesSiblings(node: Node, group: Group): boolean {
    const inputOf = (own: Group | undefined): Value | undefined =>
      own?.members.find((member) => member.node.op.kind === "matmul")?.node.op.inputs[0];
    const input = this.#limits.costlyLaunches ? inputOf(group) : undefined;
    if (!input || !mayBeFewRows(productOf(input.type.shape.slice(0, -1)))) return false;
    const others = [...node.sources].map((source) => this.#groupOf.get(source)).filter((own) => own !== group);
    const readers = this.#readers.get(node.op.results[0]) ?? [];
    return others.some((own) => inputOf(own) === input) && readers.some(({ op }) => op.kind === "matmul");
  }

  #join(alone: Member, variables: readonly Variable[], group: Group): Member | FusionBlocker {
    if (this.#gatesSiblings(alone.node, group)) return "siblings";
    const aligned = this.#align(alone, variables, group);
    return typeof aligned === "string" ? aligned : (this.#excess([...group.members, aligned]) ?? aligned);
  }

  /** A loop whose counter a reshape divides is made into two loops, which need no division and can be vectorised. */
  #newGroup(member: Member, outer: readonly Variable[], inner: readonly Variable[]): Group {
    const { node, reads } = member;
    const split = divisionIn(reads.map(({ flat }) => flat));
    if (!split) return { kind: node.lowering.kind, position: node.order, outer, inner, members: [member] };
    const { variable, parts } = split;
    const [index, within] = [member.index, member.inner].map((positions) =>
      positions.map((position) => replaceVariable(position, variable, flatOver(parts))),
    );
    const refined = (variables: readonly Variable[]): Variable[] =>
      variables.flatMap((each) => (each === variable ? parts : each));
    return this.#newGroup(this.#member(node, index, within, false), refined(outer), refined(inner));
  }

  #member(node: Node, index: readonly Index[], inner: readonly Index[], full: boolean): Member {
    const reads: { value: Value; flat: Index }[] = [];
    const k = new ExprBuilder();
    const reader = new Reader(k, this.#inlined, (value, flat) => {
      reads.push({ value, flat });
      return k.given("element", scalarTypeOf(value.type.dtype));
    });
    const { lowering } = node;
    if (lowering.kind === "element" || lowering.kind === "reduce") lowering.at(k, reader.point(node.op, index, inner));
    return { node, index, inner, full, reads };
  }

  /** The node of `alone`, whose counters are `variables`, moved onto the loops of `group`. */
  #align(alone: Member, variables: readonly Variable[], group: Group): Member | FusionBlocker {
    const { node } = alone;
    const reduces = node.lowering.kind === "reduce";
    if (group.kind === "writes") return "update";
    if (group.kind === "attention") return "attention";
    if (reduces && group.kind !== "reduce") return "reduction";
    const links = alone.reads
      .map(({ value, flat }) => ({ member: group.members.find((own) => resultOf(own) === value), flat }))
      .filter((link): link is { member: Member; flat: Index } => link.member !== undefined);
    const { member, flat } = links.find((link) => link.member.full) ?? links[0];
    const order = denseOrder(flat, sizeOf(resultOf(member).type));
    if (!order) return "elsewhere";

    // The counters that the link does not settle run along a row, as they do where a row's sum is broadcast.
    const rest = variables.filter((variable) => !order.includes(variable));
    if (rest.length > 0 && (member.full || group.kind !== "reduce" || extentOf(rest) !== extentOf(group.inner))) {
      return "broadcast";
    }
    const solution = new Map([...solve(order, flatOf(member)), ...solve(rest, flatOver(group.inner))]);
    const move = (position: Index): Index => solution.get(position.terms[0]?.atom as Variable) ?? position;
    const full = member.full || rest.length > 0;
    const moved = this.#member(node, alone.index.map(move), alone.inner.map(move), full && !reduces);

    const sameRows = (): boolean =>
      sizeOf(resultOf(moved).type) === extentOf(group.outer) &&
      moved.index.flatMap(variablesOf).every((variable) => group.outer.includes(variable));
    if (reduces && !(full && sameRows())) return "rows";
    // The members of a plain map keep one row-major order, so that `#absorb` can move them together.
    if (group.kind === "element" && flatOf(moved).key !== flatOf(member).key) return "order";
    return readsInStep([moved], group.members) ? moved : "elsewhere";
  }

  /** Moves a plain map into the later `group`, if nothing up to the node `latest` needs it sooner; or says why not. */
  #absorb(group: Group, map: Group, latest: Node): FusionBlocker | undefined {
    if (map.kind !== "element") return map.kind === "writes" ? "update" : "later";
    // Moved past an update of what it reads, it would cost that update a copy.
    const isUpdatedLater = (source: Value): boolean => (this.#updated.get(source) ?? -1) > map.position;
    if (map.members.some(({ node }) => [...node.sources].some(isUpdatedLater))) return "overwritten";
    const values = map.members.map(resultOf);
    const isAlongside = (reader: Node): boolean =>
      reader.order > latest.order || [...map.members, ...group.members].some(({ node }) => node === reader);
    if (!values.every((value) => (this.#readers.get(value) ?? []).every(isAlongside))) return "sooner";

    const flat = group.members.flatMap(({ reads }) => reads).find(({ value }) => values.includes(value))?.flat;
    const order = flat && denseOrder(flat, extentOf(map.outer));
    if (!flat || !order) return "elsewhere";
    const covers = (variables: readonly Variable[]): boolean =>
      order.length === variables.length && variables.every((variable) => order.includes(variable));
    const full = !covers(group.outer);
    if (full && !(group.kind === "reduce" && covers([...group.outer, ...group.inner]))) return "broadcast";
    if (group.kind === "element" && flat.key !== flatOver(group.outer).key) return "order";

    const moved = map.members.map(({ node }) => this.#member(node, unflatten(flat, shapeOf(node)), [], full));
    const members = [...moved, ...group.members].sort((a, b) => a.node.order - b.node.order);
    // The factors of a product are read all over, and those reads are not listed.
    const feedsProduct = group.members.some(
      ({ node }) => node.lowering.kind === "contraction" && values.some((value) => node.sources.has(value)),
    );
    if (feedsProduct) return "factor";
    const stop = readsInStep(group.members, moved) ? this.#excess(members) : "elsewhere";
    if (stop) return stop;
    group.members = members;
    this.groups.delete(map);
    for (const value of values) this.#groupOf.set(value, group);
    return undefined;
  }

  /** What `members` have too much of for one kernel, if anything. */
  #excess(members: readonly Member[]): FusionBlocker | undefined {
    if (members.reduce((sum, { node }) => sum + node.weight, 0) > MAX_GROUP_WEIGHT) return "code";
    if (members.filter(({ node }) => node.lowering.kind === "reduce").length > MAX_REDUCTIONS) return "code";
    const hasWidth = (width: Node["width"]): boolean => members.some(({ node }) => node.width === width);
    if (hasWidth("wide") && hasWidth("vector")) return "width";
    if (members.reduce((most, { node }) => most + node.sources.size + 1, 0) <= this.#limits.buffers) return undefined;
    const buffers = new Set<Value>();
    for (const { node } of members) for (const source of node.sources) buffers.add(source);
    for (const member of members) {
      if (this.escapes(member, members)) buffers.add(resultOf(member));
      else buffers.delete(resultOf(member));
    }
    return buffers.size <= this.#limits.buffers ? undefined : "buffers";
  }
}

/** Why a node of this kind joins no producer, if it never does. */
function blockerOfKind(kind: Group["kind"]): FusionBlocker | undefined {
  if (kind === "element" || kind === "reduce") return undefined;
  if (kind === "attention") return "attention";
  return kind === "contraction" ? "factor" : kind === "writes" ? "update" : "effect";
}

/** Whether `readers` read each of `members` only at the element that it is working on. */
function readsInStep(readers: readonly Member[], members: readonly Member[]): boolean {
  const isInStep = ({ value, flat }: Member["reads"][number]): boolean =>
    members.every((member) => resultOf(member) !== value || flatOf(member).key === flat.key);
  return readers.every(({ reads }) => reads.every(isInStep));
}
