import type { Box } from "../data.ts";

const ZOOM = { least: 0.005, most: 3, readable: 0.8, labels: 0.3 };
const MARGIN = 20;
/** A press that moves by fewer pixels than this is a click. */
const SLOP = 4;

/** Pans and zooms `scene` within `frame`: drag or scroll to pan, pinch or Ctrl and scroll to zoom. */
export class Camera {
  readonly #frame: HTMLElement;
  readonly #scene: SVGGElement;
  readonly #onView: (top: number, bottom: number) => void;
  #x = 0;
  #y = 0;
  #scale = 1;

  /** `onView` is told which heights of the scene are in view. */
  constructor(frame: HTMLElement, scene: SVGGElement, onView: (top: number, bottom: number) => void) {
    this.#onView = onView;
    new ResizeObserver(() => this.#move(this.#x, this.#y)).observe(frame);
    this.#frame = frame;
    this.#scene = scene;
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

  zoom(factor: number, x = this.#frame.clientWidth / 2, y = this.#frame.clientHeight / 2): void {
    const scale = Math.min(Math.max(this.#scale * factor, ZOOM.least), ZOOM.most);
    const ratio = scale / this.#scale;
    this.#move(x - (x - this.#x) * ratio, y - (y - this.#y) * ratio, scale);
  }

  /** Shows all of `box`. */
  fit(box: Box): void {
    this.#centre(box, Math.max(this.#scaleFor(box), ZOOM.least));
  }

  /** Shows all of `box` if it can then be read, and else its top, around `first`. */
  open(box: Box, first: Box): void {
    const scale = Math.max(this.#scaleFor(box), ZOOM.readable);
    this.#centre(box[2] * scale < this.#frame.clientWidth ? box : first, scale);
    if (scale > this.#scaleFor(box)) this.#move(this.#x, MARGIN);
  }

  /** Brings `box` into view, at a size that can be read. */
  reveal(box: Box): void {
    const [x, y, width, height] = box.map((length) => length * this.#scale);
    const left = x + this.#x;
    const top = y + this.#y;
    const { clientWidth, clientHeight } = this.#frame;
    const inView = left >= 0 && top >= 0 && left + width <= clientWidth && top + height <= clientHeight;
    if (!inView || this.#scale < ZOOM.labels) this.#centre(box, Math.max(this.#scale, ZOOM.readable));
  }

  #scaleFor([, , width, height]: Box): number {
    const { clientWidth, clientHeight } = this.#frame;
    return Math.min((clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height, 1.15);
  }

  #centre([x, y, width, height]: Box, scale: number): void {
    const { clientWidth, clientHeight } = this.#frame;
    this.#move(clientWidth / 2 - (x + width / 2) * scale, clientHeight / 2 - (y + height / 2) * scale, scale);
  }

  #wheel(event: WheelEvent): void {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    const dx = event.deltaX * unit;
    const dy = event.deltaY * unit;
    const { left, top } = this.#frame.getBoundingClientRect();
    if (!event.ctrlKey && !event.metaKey) this.#move(this.#x - dx, this.#y - dy);
    else this.zoom(Math.exp(-Math.max(Math.min(dy, 25), -25) / 100), event.clientX - left, event.clientY - top);
  }

  #move(x: number, y: number, scale = this.#scale): void {
    [this.#x, this.#y, this.#scale] = [x, y, scale];
    this.#scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.#scene.classList.toggle("far", scale < ZOOM.labels);
    this.#onView(-y / scale, (this.#frame.clientHeight - y) / scale);
  }
}
