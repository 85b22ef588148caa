import type { Language } from "../data.ts";
import { colour } from "./colour.ts";
import { html } from "./dom.ts";
import { Pane } from "./pane.ts";

/** As `--row` in the style sheet. */
const ROW_HEIGHT = 19;
/** Rows are made in blocks, and only those in view and a block to each side: generated code runs to 100,000s. */
const BLOCK = 30;

export interface Content {
  readonly language: Language;
  readonly text: string;
  readonly numbers?: readonly number[];
  /** What a row belongs to, or -1. Neighbours that belong to the same thing are one stop for the keyboard. */
  owner(row: number): number;
}

/** A pane of text whose rows can be chosen, marked and searched. */
export class Listing extends Pane {
  /** The rows that match the search. */
  matches: number[] = [];
  /** The row that was chosen. */
  cursor = -1;
  readonly #choose: (row: number) => void;
  readonly #rows = html("div", { class: "rows" });
  readonly #ticks = html("canvas", { class: "ticks", width: 1, height: 300 });
  readonly #found = html("span", { class: "found" });
  #content: Content = { language: "ir", text: "", owner: () => -1 };
  #lines: string[] = [];
  #marked = new Set<number>();
  #query: RegExp | undefined;
  #made = "";

  constructor(id: string, title: string, choose: (row: number) => void) {
    super(id, title);
    this.#choose = choose;
    this.body.append(this.#rows);
    this.header.append(this.#found);
    this.element.append(this.#ticks);
    this.body.addEventListener("scroll", () => this.#render());
    new ResizeObserver(() => this.#render()).observe(this.body);
    this.#rows.addEventListener("click", ({ target }) => {
      const row = (target as Element).closest<HTMLElement>(".row")?.dataset.row;
      // The end of a drag that selects text is no choice.
      if (row && getSelection()?.isCollapsed !== false) choose(Number(row));
    });
  }

  show(content: Content): void {
    this.#content = content;
    this.#lines = content.text.split("\n");
    const longest = this.#lines.reduce((most, line) => Math.max(most, line.length), 0);
    const gutter = String(this.#lines.length).length + 2;
    this.#rows.style.cssText = `height:${this.#lines.length * ROW_HEIGHT}px;width:${longest + gutter + 4}ch;--gutter:${gutter}ch`;
    this.search(this.#query);
  }

  line(row: number): string {
    return this.#lines[row] ?? "";
  }

  mark(rows: readonly number[], cursor = -1): void {
    this.#marked = new Set(rows);
    this.cursor = cursor;
    this.#refresh();
  }

  search(query: RegExp | undefined): void {
    this.#query = query;
    this.matches = query ? this.#lines.flatMap((line, row) => (line.search(query) < 0 ? [] : row)) : [];
    this.#found.textContent = query ? `${this.matches.length.toLocaleString("en")} found` : "";
    this.#refresh();
  }

  override reveal(row = this.cursor >= 0 ? this.cursor : this.#marked.values().next().value): void {
    if (row === undefined) return;
    const { scrollTop, clientHeight } = this.body;
    const top = row * ROW_HEIGHT;
    const room = row === this.cursor ? ROW_HEIGHT : Math.min(this.#marked.size * ROW_HEIGHT, clientHeight * 0.7);
    if (top < scrollTop || top + room > scrollTop + clientHeight) this.body.scrollTop = top - clientHeight / 5;
    this.#render();
  }

  override step(direction: 1 | -1): void {
    const { owner } = this.#content;
    const from = this.cursor >= 0 ? this.cursor : (this.#marked.values().next().value ?? -1);
    for (let row = from + direction; row >= 0 && row < this.#lines.length; row += direction) {
      if (owner(row) >= 0 && owner(row) !== owner(row - 1)) return this.go(row);
    }
  }

  go(row: number): void {
    this.#choose(row);
    this.reveal(row);
  }

  #refresh(): void {
    this.#made = "";
    this.#render();
    // A strip beside the scroll bar shows where the marks and the matches are.
    const context = this.#ticks.getContext("2d", { willReadFrequently: true }) as CanvasRenderingContext2D;
    const { height } = this.#ticks;
    const scale = height / Math.max(this.#lines.length, this.body.clientHeight / ROW_HEIGHT);
    context.clearRect(0, 0, 1, height);
    for (const [rows, fill] of [[this.#marked, "#4c86f0"] as const, [this.matches, "#e8a317"] as const]) {
      context.fillStyle = fill;
      for (const y of new Set(Array.from(rows, (row) => Math.floor(row * scale))))
        context.fillRect(0, y, 1, Math.ceil(scale) + 1);
    }
  }

  #render(): void {
    const { scrollTop, clientHeight } = this.body;
    const blockAt = (y: number): number => Math.floor(y / ROW_HEIGHT / BLOCK);
    const start = Math.max(blockAt(scrollTop) - 1, 0) * BLOCK;
    const end = Math.min((blockAt(scrollTop + clientHeight) + 2) * BLOCK, this.#lines.length);
    if (this.#made === `${start} ${end}`) return;
    this.#made = `${start} ${end}`;
    this.#rows.style.paddingTop = `${start * ROW_HEIGHT}px`;
    this.#rows.replaceChildren(...this.#lines.slice(start, end).map((line, i) => this.#row(line, start + i)));
  }

  #row(line: string, row: number): HTMLElement {
    const { language, numbers, owner } = this.#content;
    const number = numbers?.[row] ?? row + 1;
    if (number === 0) return html("div", { class: "row file", "data-number": "" }, [line]);
    const element = html(
      "div",
      { class: "row", "data-row": row, "data-number": number },
      colour(line, language, this.#query),
    );
    element.classList.toggle("linked", owner(row) >= 0);
    element.classList.toggle("marked", this.#marked.has(row));
    element.classList.toggle("chosen", row === this.cursor);
    return element;
  }
}
