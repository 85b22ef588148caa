import { html } from "./dom.ts";

const SMALLEST = 60;

/** A handle to drag, which resizes its two neighbours. */
export function splitter(axis: "x" | "y"): HTMLElement {
  const handle = html("div", { class: `splitter ${axis}` });
  const sizeOf = (element: HTMLElement): number => (axis === "x" ? element.offsetWidth : element.offsetHeight);
  handle.addEventListener("pointerdown", (down) => {
    down.preventDefault();
    const pair = [handle.previousElementSibling, handle.nextElementSibling] as HTMLElement[];
    const [first, second] = pair.map(sizeOf);
    const share = pair.reduce((sum, element) => sum + Number(getComputedStyle(element).flexGrow), 0);
    handle.setPointerCapture(down.pointerId);
    handle.onpointermove = (event) => {
      const moved = event[axis] - down[axis];
      const size = Math.min(Math.max(first + moved, SMALLEST), first + second - SMALLEST);
      pair[0].style.flexGrow = String((share * size) / (first + second));
      pair[1].style.flexGrow = String(share - (share * size) / (first + second));
    };
  });
  handle.addEventListener("lostpointercapture", () => {
    handle.onpointermove = null;
  });
  return handle;
}
