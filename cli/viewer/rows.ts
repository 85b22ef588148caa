// Works out which row of the printed IR each op is on, from the number of rows that the printer gives to each.

import type { Graph, Operation } from "../../compiler/ir/graph.ts";
import type { Sites } from "./sites.ts";

/** The rows that an op takes in IR text. Each region adds its heading, its `return` and its closing brace. */
export const heightOf = (op: Operation): number => op.regions.reduce((sum, region) => sum + bodyHeight(region) + 1, 1);

export const bodyHeight = (graph: Graph): number => graph.operations.reduce((sum, op) => sum + heightOf(op), 2);

/** The row of `text` at which the ops of `graph` begin. */
export const firstRow = (graph: Graph, text: string): number => text.trimEnd().split("\n").length - bodyHeight(graph);

/** The site of each row of the text of `graph`. */
export function sitesOfRows(graph: Graph, text: string, sites: Sites): number[] {
  const rows = new Array<number>(firstRow(graph, text)).fill(-1);
  const addBody = (body: Graph, outer: number): void => {
    for (const op of body.operations) {
      const site = sites.of(op) ?? outer;
      rows.push(site);
      for (const region of op.regions) {
        rows.push(site);
        addBody(region, site);
      }
    }
    rows.push(outer, outer);
  };
  addBody(graph, -1);
  return rows;
}
