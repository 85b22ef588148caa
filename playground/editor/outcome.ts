import { button, html } from "../../cli/viewer/page/dom.ts";
import type { SourcePosition } from "../../runtime/errors.ts";
import type { Cell, Failure, Table } from "../protocol.ts";

/** An error's code, message and place. With `goTo`, the place is a button. */
export function failureBox(
  { code, message, position }: Failure,
  goTo?: (position: SourcePosition) => void,
): HTMLElement {
  const heading = html("div", {}, [html("code", {}, [code])]);
  if (position) {
    const place = `${position.file}:${position.line}:${position.column}`;
    heading.append(goTo ? button(place, `Go to ${place}`, () => goTo(position)) : place);
  }
  return html("div", { class: "failure" }, [heading, html("p", {}, [message])]);
}

function cellElement(cell: Cell | null): HTMLElement {
  if (!cell) return html("td", { class: "gap" }, ["…"]);
  const style = `--tone: var(${cell.weight < 0 ? "--amber" : "--accent"}); --weight: ${Math.abs(cell.weight).toFixed(3)}`;
  return html("td", { style }, [cell.text]);
}

/** A tensor's values, each tinted by its sign and size. */
export function tensorTable({ name, type, rows }: Table): HTMLElement {
  const lines = rows.map((row) => {
    if (!row) return html("tr", {}, [html("th", {}, ["⋮"])]);
    const index = row.index.length > 0 ? [html("th", { scope: "row" }, [row.index.join(", ")])] : [];
    return html("tr", {}, [...index, ...row.cells.map(cellElement)]);
  });
  const caption = html("figcaption", {}, [html("b", {}, [name]), " ", html("span", { class: "type" }, [type])]);
  return html("figure", {}, [caption, html("table", {}, [html("tbody", {}, lines)])]);
}
