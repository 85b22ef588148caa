// The JSON that the command embeds in the page. A *site* is the number of an op in the traced graph. Every op that the
// compiler derives from it has the same site, which links the panes. Rows count from 0, and -1 stands for none.

export type Language = "source" | "outline" | "ir" | "kernels" | "wat" | "wgsl";

export type Box = readonly [x: number, y: number, width: number, height: number];

/** `link` stands in for a value that is made in an earlier part of a long graph. */
export type Role = "parameter" | "constant" | "op" | "product" | "composite" | "control" | "effect" | "return" | "link";

export interface DrawnNode {
  readonly role: Role;
  readonly title: string;
  readonly detail: string;
  /** The row of the IR text that defines it. */
  readonly row: number;
  readonly box: Box;
}

export interface DrawnEdge {
  /** Indices into the drawing's nodes. */
  readonly from: number;
  readonly to: number;
  /** An SVG path. */
  readonly path: string;
  /** Set on the edge from an op to a parameter of one of its regions. */
  readonly enters?: boolean;
}

/** The frame around a named scope, or around a region of an op. */
export interface DrawnCluster {
  readonly title: string;
  readonly region: boolean;
  readonly box: Box;
}

export interface Drawing {
  readonly nodes: readonly DrawnNode[];
  readonly edges: readonly DrawnEdge[];
  readonly clusters: readonly DrawnCluster[];
  readonly width: number;
  readonly height: number;
}

/** The IR after a pass. */
export interface Snapshot {
  readonly text: string;
  readonly operations: number;
  /** The site of each row. */
  readonly sites: readonly number[];
  readonly drawing?: Drawing;
}

export interface Source {
  readonly language: Language;
  readonly text: string;
  /** The line number of each row in its file, or 0 for a heading. */
  readonly numbers: readonly number[];
  /** The row of each site. */
  readonly rows: readonly number[];
}

/** The rows from `start` up to `end`, which belong to some kernels. */
export interface Section {
  readonly start: number;
  readonly end: number;
  readonly kernels: readonly number[];
}

export interface KernelText {
  readonly language: Language;
  readonly text: string;
  readonly sections: readonly Section[];
}

export interface ViewerData {
  readonly name: string;
  readonly model: string;
  readonly target: string;
  readonly source: Source;
  /** A pass that changed nothing has the snapshot of the one before. */
  readonly passes: readonly { readonly name: string; readonly patterns: string; readonly snapshot: number }[];
  /** The pass that the page opens at. */
  readonly opening: number;
  readonly snapshots: readonly Snapshot[];
  /** The sites in each kernel. */
  readonly kernelSites: readonly (readonly number[])[];
  readonly kernels: KernelText;
  readonly code: KernelText;
}
