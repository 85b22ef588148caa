import type { KernelText, Section, Snapshot, ViewerData } from "../data.ts";
import { counted, html } from "./dom.ts";
import { GraphPane } from "./graph.ts";
import { Listing } from "./listing.ts";

const HINT = "Click a line or a node to see its counterparts in every pane.";

const rowsWhere = (owners: readonly number[], selected: ReadonlySet<number>): number[] =>
  owners.flatMap((owner, row) => (selected.has(owner) ? row : []));

const sectionAt = ({ sections }: KernelText, row: number): Section | undefined =>
  sections.find(({ start, end }) => start <= row && row < end);

const rowsOfKernels = ({ sections }: KernelText, selected: ReadonlySet<number>): number[] =>
  sections
    .filter(({ kernels }) => kernels.some((kernel) => selected.has(kernel)))
    .flatMap(({ start, end }) => Array.from({ length: end - start }, (_, i) => start + i));

/** The five panes, and what is chosen in them. */
export class Viewer {
  readonly source: Listing;
  readonly ir = new Listing("ir", "IR", (row) => this.#chooseOp(row));
  readonly graph = new GraphPane(
    (row) => this.#chooseOp(row),
    (row) => this.ir.line(row).trim().slice(0, 300),
  );
  readonly kernels = new Listing("kernels", "Kernels", (row) =>
    this.#chooseKernels(this.kernels, this.#data.kernels, row),
  );
  readonly code: Listing;
  readonly status = html("output", {}, [HINT]);
  readonly #data: ViewerData;
  #snapshot: Snapshot;
  #sites = new Set<number>();
  #kernels = new Set<number>();

  constructor(data: ViewerData) {
    const { source, code } = data;
    this.#data = data;
    this.#snapshot = data.snapshots[0];
    this.source = new Listing("source", source.language === "source" ? "Source" : "Outline", (row) =>
      this.#select(rowsWhere(source.rows, new Set([row])), undefined, this.source, row),
    );
    this.code = new Listing("code", code.language.toUpperCase(), (row) => this.#chooseKernels(this.code, code, row));

    const linked = new Set(source.rows);
    this.source.show({ ...source, owner: (row) => (linked.has(row) ? row : -1) });
    this.kernels.show({ ...data.kernels, owner: (row) => sectionAt(data.kernels, row)?.start ?? -1 });
    this.code.show({ ...code, owner: (row) => sectionAt(code, row)?.start ?? -1 });
    this.kernels.summary.textContent = counted(data.kernelSites.length, "kernel");
  }

  get listings(): Listing[] {
    return [this.source, this.ir, this.kernels, this.code];
  }

  /** Shows the IR after a pass, with what is chosen still marked. */
  showPass(index: number): void {
    const { patterns, snapshot } = this.#data.passes[index];
    this.#snapshot = this.#data.snapshots[snapshot];
    const { text, sites, operations, drawing } = this.#snapshot;
    this.ir.show({ language: "ir", text, owner: (row) => (sites[row] >= 0 ? row : -1) });
    this.ir.summary.textContent = [counted(operations, "op"), patterns].filter(Boolean).join(" · ");
    this.ir.summary.title = patterns;
    this.graph.show(drawing);
    this.graph.showMatches(this.ir.matches);
    this.#markOps(-1);
  }

  search(text: string): void {
    const query = text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi") : undefined;
    for (const listing of this.listings) {
      listing.search(query);
      listing.revealFirstMatch();
    }
    this.graph.showMatches(this.ir.matches);
  }

  clear(): void {
    this.#select([]);
  }

  #chooseOp(row: number): void {
    const site = this.#snapshot.sites[row];
    this.#select(site >= 0 ? [site] : [], undefined, this.ir, row);
  }

  #chooseKernels(listing: Listing, text: KernelText, row: number): void {
    const kernels = sectionAt(text, row)?.kernels ?? [];
    const sites = kernels.flatMap((kernel) => this.#data.kernelSites[kernel]);
    this.#select(sites, kernels, listing, row);
  }

  /** Marks `sites` and `kernels`, by default those that hold one of the sites. The user chose `row` of the pane `origin`. */
  #select(sites: readonly number[], kernels?: readonly number[], origin?: Listing, row = -1): void {
    const data = this.#data;
    const holds = (own: readonly number[]): boolean => own.some((site) => this.#sites.has(site));
    this.#sites = new Set(sites);
    this.#kernels = new Set(kernels ?? data.kernelSites.flatMap((own, kernel) => (holds(own) ? kernel : [])));
    const mark = (listing: Listing, rows: number[]): void => {
      listing.mark(rows, listing === origin ? row : -1);
      listing.reveal();
    };
    mark(
      this.source,
      sites.map((site) => data.source.rows[site]).filter((own) => own >= 0),
    );
    mark(this.kernels, rowsOfKernels(data.kernels, this.#kernels));
    mark(this.code, rowsOfKernels(data.code, this.#kernels));
    this.#markOps(origin === this.ir ? row : -1);
  }

  #markOps(cursor: number): void {
    const rows = rowsWhere(this.#snapshot.sites, this.#sites);
    this.ir.mark(rows, cursor);
    this.ir.reveal();
    this.graph.mark(rows, cursor);
    this.graph.reveal();

    const kernels = [...this.#kernels];
    const ops = rows.length > 0 ? `${counted(rows.length, "line")} of IR` : "nothing at this pass";
    const where =
      kernels.length === 0 || kernels.length > 8 ? counted(kernels.length, "kernel") : `kernel ${kernels.join(", ")}`;
    const empty = this.#sites.size + kernels.length === 0;
    this.status.textContent = empty ? HINT : `${counted(this.#sites.size, "traced op")} → ${ops} → ${where}`;
  }
}
