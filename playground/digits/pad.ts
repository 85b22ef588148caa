import { svg } from "../../cli/viewer/page/dom.ts";
import type { Point, Stroke } from "./pixels.ts";

/** The pad is a square of this many units. */
const SIZE = 100;
const KEY_STEP = 4;
const ARROWS: Partial<Record<string, Point>> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

const clamp = (value: number): number => Math.min(Math.max(value, 0), SIZE);

/** A surface to draw on with a mouse, a finger, a pen or the keyboard. */
export class Pad {
  readonly #element: HTMLElement;
  readonly #changed: (strokes: readonly Stroke[]) => void;
  readonly #ink = svg("path");
  readonly #nib = svg("circle", { r: 2.5 });
  #strokes: Point[][] = [];
  #position: Point = [SIZE / 2, SIZE / 4];
  /** What is drawing the last stroke, until it is lifted. A second finger, or a palm, draws nothing. */
  #drawingWith: number | "keyboard" | undefined;

  constructor(element: HTMLElement, changed: (strokes: readonly Stroke[]) => void) {
    this.#element = element;
    this.#changed = changed;
    element.tabIndex = 0;
    element.append(svg("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, "aria-hidden": "true" }, [this.#ink, this.#nib]));
    element.addEventListener("pointerdown", (event) => {
      if (event.button !== 0 || typeof this.#drawingWith === "number") return;
      element.setPointerCapture(event.pointerId);
      this.#lower(event.pointerId, this.#pointOf(event));
    });
    element.addEventListener("pointermove", (event) => {
      if (event.pointerId === this.#drawingWith) this.#moveTo(this.#pointOf(event));
    });
    element.addEventListener("lostpointercapture", ({ pointerId }) => {
      if (pointerId === this.#drawingWith) this.#drawingWith = undefined;
    });
    element.addEventListener("keydown", (event) => this.#press(event));
    this.#update();
  }

  undo(): void {
    this.#setStrokes(this.#strokes.slice(0, -1));
  }

  clear(): void {
    this.#setStrokes([]);
  }

  /** Also lifts the pen. */
  #setStrokes(strokes: Point[][]): void {
    this.#strokes = strokes;
    this.#drawingWith = undefined;
    this.#update();
  }

  #pointOf({ clientX, clientY }: PointerEvent): Point {
    const { left, top, width } = this.#element.getBoundingClientRect();
    return [clamp(((clientX - left) * SIZE) / width), clamp(((clientY - top) * SIZE) / width)];
  }

  #press(event: KeyboardEvent): void {
    const arrow = ARROWS[event.key];
    const [x, y] = this.#position;
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (arrow) this.#moveTo([clamp(x + KEY_STEP * arrow[0]), clamp(y + KEY_STEP * arrow[1])]);
    else if (event.key !== " ") return;
    else if (this.#drawingWith === undefined) this.#lower("keyboard", this.#position);
    else this.#setStrokes(this.#strokes);
    event.preventDefault();
  }

  #lower(pointer: number | "keyboard", point: Point): void {
    this.#drawingWith = pointer;
    this.#strokes.push([]);
    this.#moveTo(point);
  }

  #moveTo(point: Point): void {
    this.#position = point;
    if (this.#drawingWith !== undefined) this.#strokes.at(-1)?.push(point);
    this.#update();
  }

  #update(): void {
    // The first point comes twice, so that a tap leaves a dot.
    this.#ink.setAttribute("d", this.#strokes.map((stroke) => `M${stroke[0]}L${stroke.join(" ")}`).join(""));
    this.#nib.setAttribute("transform", `translate(${this.#position})`);
    this.#nib.classList.toggle("lowered", this.#drawingWith === "keyboard");
    this.#element.classList.toggle("blank", this.#strokes.length === 0);
    this.#changed(this.#strokes);
  }
}
