import type { Language } from "../../cli/viewer/data.ts";
import { html } from "../../cli/viewer/page/dom.ts";
import type { DumpStage } from "../../compiler/stages.ts";
import { byId, readStored, writeStored } from "../page.ts";
import type { Failure } from "../protocol.ts";
import { Listing } from "./listing.ts";
import { failureBox } from "./result-pane.ts";

const VIEWS: Record<DumpStage, { title: string; language: Language; caption: string }> = {
  traced: { title: "Traced", language: "ir", caption: "The ops that the function ran, each with its line." },
  optimized: { title: "Optimized", language: "ir", caption: "The graph after folding, merging and rewriting." },
  kernels: { title: "Kernels", language: "kernels", caption: "The ops fused into loop nests, and their buffers." },
  wgsl: { title: "WGSL", language: "wgsl", caption: "The compute shaders for WebGPU." },
  wat: { title: "WAT", language: "wat", caption: "The WebAssembly SIMD module, as text." },
};
const ORDER = Object.keys(VIEWS) as DumpStage[];

/** A tab for each stage. What an earlier source made stays in view, faded, until it is replaced. */
export class Stages {
  readonly #panel = byId("listing");
  readonly #listing = new Listing(this.#panel);
  readonly #tabs = ORDER.map((stage) =>
    html("button", { type: "button", class: "tab", role: "tab", id: `tab-${stage}`, "aria-controls": "listing" }, [
      VIEWS[stage].title,
    ]),
  );
  readonly #contents = new Map<DumpStage, string | Failure>();
  readonly #fresh = new Set<DumpStage>();
  #chosen = ORDER.find((stage) => stage === readStored("stage")) ?? ORDER[0];

  constructor() {
    this.#panel.tabIndex = 0;
    byId("tabs").append(...this.#tabs);
    for (const [i, tab] of this.#tabs.entries()) {
      tab.addEventListener("click", () => this.#choose(ORDER[i]));
      tab.addEventListener("keydown", (event) => {
        const next = { ArrowLeft: i - 1, ArrowRight: (i + 1) % ORDER.length, Home: 0, End: -1 }[event.key];
        if (next === undefined) return;
        event.preventDefault();
        this.#tabs.at(next)?.focus();
        this.#tabs.at(next)?.click();
      });
    }
    this.#choose(this.#chosen);
  }

  clear(): void {
    this.#contents.clear();
    this.#render();
  }

  /** Fades what is shown, as it comes from an earlier source. */
  markStale(): void {
    this.#fresh.clear();
    this.#panel.classList.add("stale");
  }

  set(stage: DumpStage, content: string | Failure): void {
    this.#contents.set(stage, content);
    this.#fresh.add(stage);
    if (stage === this.#chosen) this.#render();
  }

  markLine(line: number): void {
    this.#listing.mark(line);
  }

  #choose(stage: DumpStage): void {
    this.#chosen = stage;
    writeStored("stage", stage);
    for (const [i, tab] of this.#tabs.entries()) {
      tab.ariaSelected = String(ORDER[i] === stage);
      tab.tabIndex = ORDER[i] === stage ? 0 : -1;
    }
    byId("caption").textContent = VIEWS[stage].caption;
    this.#panel.setAttribute("aria-labelledby", `tab-${stage}`);
    this.#render();
    this.#panel.scrollTo(0, 0);
  }

  #render(): void {
    const content = this.#contents.get(this.#chosen);
    this.#panel.classList.toggle("stale", !this.#fresh.has(this.#chosen));
    if (typeof content !== "string") return this.#panel.replaceChildren(...(content ? [failureBox(content)] : []));
    this.#listing.show(content, VIEWS[this.#chosen].language);
    // Taking the listing out and putting it back would lose the scroll position.
    if (!this.#listing.element.isConnected) this.#panel.replaceChildren(this.#listing.element);
  }
}
