import type { Language } from "../../cli/viewer/data.ts";
import { colour } from "../../cli/viewer/page/colour.ts";
import { html } from "../../cli/viewer/page/dom.ts";
import { MODEL_FILE } from "../protocol.ts";

/** Generated code can run to many thousands of lines, so a block of this many is plain text until it comes into view. */
const BLOCK = 100;

/** Coloured text, in which the rows that came from one line of the source can be marked. */
export class Listing {
  readonly element = html("pre");
  readonly #observer: IntersectionObserver;
  #language: Language = "ir";
  #line = 0;

  constructor(scroller: HTMLElement) {
    this.#observer = new IntersectionObserver(
      (entries) => {
        for (const { target, isIntersecting } of entries) if (isIntersecting) this.#colour(target);
      },
      { root: scroller, rootMargin: "600px" },
    );
  }

  show(text: string, language: Language): void {
    const lines = text.trimEnd().split("\n");
    const blocks = Array.from({ length: Math.ceil(lines.length / BLOCK) }, (_, i) =>
      html("div", { class: "block" }, [`${lines.slice(i * BLOCK, (i + 1) * BLOCK).join("\n")}\n`]),
    );
    this.#language = language;
    this.#observer.disconnect();
    this.element.replaceChildren(...blocks);
    this.#colour(blocks[0]);
    for (const block of blocks.slice(1)) this.#observer.observe(block);
  }

  mark(line: number): void {
    this.#line = line;
    this.#markWithin(this.element);
  }

  #colour(block: Element): void {
    this.#observer.unobserve(block);
    const lines = block.textContent.split("\n").slice(0, -1);
    block.replaceChildren(
      ...lines.map((line) => html("div", { class: "row" }, [...colour(line, this.#language, undefined), "\n"])),
    );
    this.#markWithin(block);
  }

  #markWithin(parent: Element): void {
    const place = new RegExp(`${MODEL_FILE}:${this.#line}\\b`);
    for (const row of parent.querySelectorAll(".row")) row.classList.toggle("marked", place.test(row.textContent));
  }
}
