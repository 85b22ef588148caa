// The page where a digit is drawn. It loads the classifier's artefact, and nothing of the compiler.

import { html } from "../../cli/viewer/page/dom.ts";
import { byId, enableThemeSwitch, formatDuration } from "../page.ts";
import { type Classifier, downloaded, loadClassifier, timeCall } from "./classifier.ts";
import { Pad } from "./pad.ts";
import { SIDE, type Stroke, toPixels } from "./pixels.ts";

const undo = byId<HTMLButtonElement>("undo");
const clear = byId<HTMLButtonElement>("clear");
const rows = Array.from({ length: 10 }, (_, digit) => {
  const percent = html("span", { class: "percent" });
  return { percent, row: html("li", {}, [html("b", {}, [String(digit)]), html("span", { class: "track" }), percent]) };
});
let classify: Classifier | undefined;
let drawing: readonly Stroke[] = [];

function showInput(pixels: Float32Array): void {
  const image = new ImageData(SIDE, SIDE);
  for (const [i, ink] of pixels.entries()) image.data.set([255, 255, 255, 255 * ink], 4 * i);
  byId<HTMLCanvasElement>("input").getContext("2d")?.putImageData(image, 0, 0);
}

function showProbabilities(probabilities: Float32Array | undefined): void {
  const best = probabilities?.indexOf(Math.max(...probabilities));
  // A screen reader speaks each time that this is set.
  if (byId("digit").textContent !== String(best ?? "")) byId("digit").textContent = String(best ?? "");
  for (const [digit, { row, percent }] of rows.entries()) {
    row.classList.toggle("best", digit === best);
    row.style.setProperty("--probability", (probabilities?.[digit] ?? 0).toFixed(4));
    percent.textContent = probabilities ? `${(100 * probabilities[digit]).toFixed(1)}%` : "–";
  }
}

function show(strokes: readonly Stroke[]): void {
  drawing = strokes;
  const pixels = toPixels(strokes);
  for (const button of [undo, clear]) button.disabled = strokes.length === 0;
  showInput(pixels);
  showProbabilities(strokes.length > 0 ? classify?.(pixels) : undefined);
}

function showSize(part: string, description: string, files: string[]): void {
  const kilobytes = (count: number): string => `${(count / 1000).toFixed(count < 100_000 ? 1 : 0)} kB`;
  const { bytes, sent } = downloaded(...files);
  // Some browsers give no size for a file from their cache.
  byId(`${part}-size`).textContent = sent > 0 ? kilobytes(sent) : "cached";
  byId(`${part}-note`).textContent = sent < bytes ? `${description}, ${kilobytes(bytes)} unpacked` : description;
}

enableThemeSwitch();
byId("probabilities").append(...rows.map(({ row }) => row));
const pad = new Pad(byId("pad"), show);
undo.addEventListener("click", () => pad.undo());
clear.addEventListener("click", () => pad.clear());

try {
  classify = await loadClassifier();
  byId("status").textContent = "";
  show(drawing);
  const pixels = toPixels([]).fill(0.5);
  byId("call-time").textContent = formatDuration(await timeCall(() => classify?.(pixels)));
  showSize("code", "loader and wasm", ["digits.js", "digits.wasm"]);
  showSize("weights", "float32", ["digits.weights.bin"]);
} catch (error) {
  byId("status").textContent = `The model did not load. ${(error as Error).message}`;
}
