import { button, html } from "../../cli/viewer/page/dom.ts";
import type { SourcePosition } from "../../runtime/errors.ts";
import { byId, formatDuration } from "../page.ts";
import type { Cell, Failure, Result, Table } from "../protocol.ts";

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
function tensorTable({ name, type, rows }: Table): HTMLElement {
  const lines = rows.map((row) => {
    if (!row) return html("tr", {}, [html("th", {}, ["⋮"])]);
    const index = row.index.length > 0 ? [html("th", { scope: "row" }, [row.index.join(", ")])] : [];
    return html("tr", {}, [...index, ...row.cells.map(cellElement)]);
  });
  const caption = html("figcaption", {}, [html("b", {}, [name]), " ", html("span", { class: "type" }, [type])]);
  return html("figure", {}, [caption, html("table", {}, [html("tbody", {}, lines)])]);
}

/** The pane under the editor: the result or the first failure of a run, and what it printed. */
export class ResultPane {
  readonly #failure = byId("failure");
  readonly #tables = byId("result");
  readonly #log = byId("log");
  readonly #goTo: (position: SourcePosition) => void;
  #success = "";

  constructor(goTo: (position: SourcePosition) => void) {
    this.#goTo = goTo;
  }

  get hasFailed(): boolean {
    return this.#failure.hasChildNodes();
  }

  /** How the run ended, for the status line. */
  get summary(): string {
    return this.hasFailed ? "Failed" : this.#success;
  }

  /** Fades the result, which stays in view until the next one replaces it. */
  markStale(): void {
    this.#tables.classList.add("stale");
  }

  beginRun(): void {
    this.#failure.replaceChildren();
    this.#log.replaceChildren();
  }

  clear(): void {
    this.beginRun();
    this.#tables.replaceChildren();
  }

  print(line: string): void {
    this.#log.append(`${line}\n`);
  }

  showResult({ tables, target, milliseconds }: Result): void {
    if (this.hasFailed) return;
    this.#success = `Compiled for ${target} and run in ${formatDuration(milliseconds)}`;
    this.#tables.classList.remove("stale");
    this.#tables.replaceChildren(...tables.map(tensorTable));
  }

  showFailure(failure: Failure): void {
    this.#tables.replaceChildren();
    this.#failure.replaceChildren(failureBox(failure, this.#goTo));
  }
}
