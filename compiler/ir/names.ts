import type { Operation } from "./graph.ts";

/** Makes names unique by numbering repeats: `relu`, `relu_1`, `relu_2`. */
export class NameSupply {
  readonly #repeats = new Map<string, number>();

  take(wanted: string): string {
    let name = wanted;
    let repeat = this.#repeats.get(wanted) ?? 0;
    while (this.#repeats.has(name)) name = `${wanted}_${++repeat}`;
    this.#repeats.set(wanted, repeat).set(name, name === wanted ? repeat : 0);
    return name;
  }
}

/** What to call an op: its kind, or the name of a composite. */
export const labelOf = (op: Operation): string => (op.kind === "composite" ? (op.attributes.name as string) : op.kind);

/** The scope and label of `op`, which `NameSupply` makes into its name. */
export const pathOf = (op: Operation): string => (op.scope ? `${op.scope}/${labelOf(op)}` : labelOf(op));
