import { button, html } from "./dom.ts";

/** A titled frame that can be hidden. */
export abstract class Pane {
  readonly body = html("div", { class: "body", tabindex: 0 });
  readonly header: HTMLElement;
  readonly element: HTMLElement;
  readonly toggle: HTMLButtonElement;
  readonly summary = html("span", { class: "summary" });

  constructor(id: string, title: string) {
    this.header = html("header", {}, [html("h2", {}, [title]), this.summary]);
    this.element = html("section", { id, class: "pane", "aria-label": title }, [this.header, this.body]);
    this.toggle = button(title, `Show or hide ${title}`, () => {
      this.element.hidden = !this.element.hidden;
      this.toggle.ariaPressed = String(!this.element.hidden);
      if (!this.element.hidden) this.reveal();
    });
    this.toggle.ariaPressed = "true";
  }

  /** Brings what is marked into view. */
  abstract reveal(): void;

  /** Selects the next item, or the previous one. */
  abstract step(direction: 1 | -1): void;
}
