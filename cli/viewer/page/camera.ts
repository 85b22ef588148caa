import type { Box } from "../data.ts";

const ZOOM = { min: 0.005, max: 3, readable: 0.8, labels: 0.3 };
const MARGIN = 20;
/** Panning stops while this many pixels of the scene are still in view. */
const MIN_IN_VIEW = 80;
/** A press that moves by fewer pixels than this is a click. */
const SLOP = 4;

const clamp = (value: number, min: number, max: number): number => Math.min(Math.max(value, min), max);

/** Pans and zooms `scene` within `frame`: drag or scroll to pan, pinch or Ctrl and scroll to zoom. */
export class Camera {
  readonly #frame: HTMLElement;
  readonly #scene: SVGGElement;
  readonly #onView: (top: number, bottom: number) => void;
  /** The size of the frame when it was last visible. A hidden frame measures zero, and the camera goes on working. */
  #width = 0;
  #height = 0;
  #bounds: Box = [0, 0, 1, 1];
  #x = 0;
  #y = 0;
  #scale = 1;

  /** `onView` is called with the range of the scene's y coordinates that is in view. */
  constructor(frame: HTMLElement, scene: SVGGElement, onView: (top: number, bottom: number) => void) {
    this.#frame = frame;
    this.#scene = scene;
    this.#onView = onView;
    new ResizeObserver(() => this.#measure()).observe(frame);
    frame.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    frame.addEventListener("pointerdown", (down) => {
      const x = this.#x - down.clientX;
      const y = this.#y - down.clientY;
      frame.onpointermove = ({ clientX, clientY, buttons, pointerId }) => {
        const moved = Math.hypot(clientX - down.clientX, clientY - down.clientY);
        if (buttons === 0 || (moved < SLOP && !frame.hasPointerCapture(pointerId))) return;
        // Capturing also keeps the click at the end of a drag from reaching a node.
        frame.setPointerCapture(pointerId);
        this.#move(x + clientX, y + clientY);
      };
    });
    frame.addEventListener("pointerup", () => {
      frame.onpointermove = null;
    });
  }

  zoom(factor: number, x = this.#width / 2, y = this.#height / 2): void {
    const scale = clamp(this.#scale * factor, ZOOM.min, ZOOM.max);
    const ratio = scale / this.#scale;
    this.#move(x - (x - this.#x) * ratio, y - (y - this.#y) * ratio, scale);
  }

  /** Shows the whole scene. */
  fit(): void {
    this.#centre(this.#bounds, Math.max(this.#fittingScale, ZOOM.min));
  }

  /** Starts on a scene with these `bounds`. Shows all of it if it can then be read, and otherwise its top, around `first`. */
  open(bounds: Box, first: Box): void {
    this.#measure();
    this.#bounds = bounds;
    const scale = Math.max(this.#fittingScale, ZOOM.readable);
    this.#centre(bounds[2] * scale < this.#width ? bounds : first, scale);
    if (scale > this.#fittingScale) this.#move(this.#x, MARGIN);
  }

  /** Brings `box` into view, at a size that can be read. */
  reveal(box: Box): void {
    this.#measure();
    const [x, y, width, height] = box.map((length) => length * this.#scale);
    const left = x + this.#x;
    const top = y + this.#y;
    const inView = left >= 0 && top >= 0 && left + width <= this.#width && top + height <= this.#height;
    if (!inView || this.#scale < ZOOM.labels) this.#centre(box, Math.max(this.#scale, ZOOM.readable));
  }

  /** Follows a change in the size of the frame. What was in the middle of its width stays there. */
  #measure(): void {
    const { clientWidth, clientHeight } = this.#frame;
    if (clientWidth === 0 || (clientWidth === this.#width && clientHeight === this.#height)) return;
    const x = this.#x + (clientWidth - this.#width) / 2;
    this.#width = clientWidth;
    this.#height = clientHeight;
    this.#move(x, this.#y);
  }

  get #fittingScale(): number {
    const [, , width, height] = this.#bounds;
    return Math.min((this.#width - 2 * MARGIN) / width, (this.#height - 2 * MARGIN) / height, 1.15);
  }

  #centre([x, y, width, height]: Box, scale: number): void {
    this.#move(this.#width / 2 - (x + width / 2) * scale, this.#height / 2 - (y + height / 2) * scale, scale);
  }

  #wheel(event: WheelEvent): void {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    const dx = event.deltaX * unit;
    const dy = event.deltaY * unit;
    const { left, top } = this.#frame.getBoundingClientRect();
    if (!event.ctrlKey && !event.metaKey) this.#move(this.#x - dx, this.#y - dy);
    else this.zoom(Math.exp(-clamp(dy, -25, 25) / 100), event.clientX - left, event.clientY - top);
  }

  #move(x: number, y: number, scale = this.#scale): void {
    const [, , width, height] = this.#bounds;
    this.#x = clamp(x, MIN_IN_VIEW - width * scale, this.#width - MIN_IN_VIEW);
    this.#y = clamp(y, MIN_IN_VIEW - height * scale, this.#height - MIN_IN_VIEW);
    this.#scale = scale;
    this.#scene.setAttribute("transform", `translate(${this.#x} ${this.#y}) scale(${scale})`);
    this.#scene.classList.toggle("far", scale < ZOOM.labels);
    this.#onView(-this.#y / scale, (this.#height - this.#y) / scale);
  }
}
