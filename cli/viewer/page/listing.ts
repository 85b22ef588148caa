import type { Language } from "../data.ts";
import { colour } from "./colour.ts";
import { html } from "./dom.ts";
import { Pane } from "./pane.ts";

/** The same as `--row` in the style sheet. */
const ROW_HEIGHT = 19;
/** Generated code can have 100,000 rows, so only the blocks of this many that are in or next to the view are rendered. */
const BLOCK = 30;

interface Content {
  readonly language: Language;
  readonly text: string;
  readonly numbers?: readonly number[];
  /** What a row belongs to, or -1. Neighbours that belong to the same thing are one stop for the keyboard. */
  owner(row: number): number;
}

const inOrder = (list: readonly number[], direction: 1 | -1): readonly number[] =>
  direction > 0 ? list : list.toReversed();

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
  /** The column of the match that the search has stepped to, on the row of the cursor. */
  #matchColumn: number | undefined;
  #renderedRange = "";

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
      // A drag that selects text ends in a click, which must not choose a row.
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
    this.#matchColumn = undefined;
    this.#refresh();
  }

  search(query: RegExp | undefined): void {
    this.#query = query;
    this.#matchColumn = undefined;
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
    // A search may have scrolled to the right, past the end of the marked rows.
    if (this.cursor < 0) this.body.scrollLeft = 0;
    this.#render();
  }

  revealFirstMatch(): void {
    const [row] = this.matches;
    if (row !== undefined) this.#revealMatch(row, this.#columnsOfMatches(row)[0]);
  }

  /** Goes to the next match after the cursor, or the one before it. Returns false if there is none. */
  stepToMatch(direction: 1 | -1): boolean {
    if (this.cursor < 0) return this.goToEndMatch(direction);
    const current = this.#matchColumn;
    const column = inOrder(this.#columnsOfMatches(this.cursor), direction).find(
      (other) => current === undefined || (other - current) * direction > 0,
    );
    if (column !== undefined) return this.#goToMatch(this.cursor, direction, column);
    const row = inOrder(this.matches, direction).find((other) => (other - this.cursor) * direction > 0);
    return this.#goToMatch(row, direction);
  }

  /** Goes to the first match, or backwards to the last. Returns false if there is none. */
  goToEndMatch(direction: 1 | -1): boolean {
    return this.#goToMatch(this.matches.at(direction > 0 ? 0 : -1), direction);
  }

  override step(direction: 1 | -1): void {
    const { owner } = this.#content;
    const from = this.cursor >= 0 ? this.cursor : (this.#marked.values().next().value ?? -1);
    for (let row = from + direction; row >= 0 && row < this.#lines.length; row += direction) {
      if (owner(row) >= 0 && owner(row) !== owner(row - 1)) return this.#go(row);
    }
  }

  #go(row: number): void {
    this.#choose(row);
    this.reveal(row);
  }

  #columnsOfMatches(row: number): number[] {
    return this.#query ? Array.from(this.line(row).matchAll(this.#query), ({ index }) => index) : [];
  }

  #goToMatch(row: number | undefined, direction: 1 | -1, column?: number): boolean {
    if (row === undefined) return false;
    this.#choose(row);
    this.#matchColumn = column ?? inOrder(this.#columnsOfMatches(row), direction)[0];
    this.#refresh();
    this.#revealMatch(row, this.#matchColumn);
    return true;
  }

  #revealMatch(row: number, column: number): void {
    this.reveal(row);
    const pieces = [...this.#rows.querySelectorAll(`[data-row="${row}"] mark[data-column="${column}"]`)];
    if (pieces.length === 0) return;
    const { left } = pieces[0].getBoundingClientRect();
    const { right } = pieces[pieces.length - 1].getBoundingClientRect();
    const viewLeft = this.body.getBoundingClientRect().left;
    const viewRight = viewLeft + this.body.clientWidth;
    // The line numbers stay in place, and cover the text that scrolls under them.
    const gutter = Number.parseFloat(getComputedStyle(pieces[0].closest(".row") as Element, "::before").width);
    if (left >= viewLeft + gutter && right <= viewRight) return;
    const spare = Math.max(viewRight - viewLeft - gutter - (right - left), 0);
    this.body.scrollLeft += left - (viewLeft + gutter + spare / 2);
  }

  #refresh(): void {
    this.#renderedRange = "";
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
    if (this.#renderedRange === `${start} ${end}`) return;
    this.#renderedRange = `${start} ${end}`;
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
    if (row === this.cursor) {
      for (const piece of element.querySelectorAll(`mark[data-column="${this.#matchColumn}"]`))
        piece.classList.add("current");
    }
    return element;
  }
}
