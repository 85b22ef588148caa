// The page that checks and times WebGPU on the reader's GPU.

import { html } from "../../cli/viewer/page/dom.ts";
import { initWebGpu } from "../../library/index.ts";
import { describeAdapter } from "../../runtime/gpu/tuning/adapter.ts";
import { byId, enableThemeSwitch, formatDuration } from "../page.ts";
import { decoderWorkloads } from "./decoder.ts";
import { kernelWorkloads } from "./kernels.ts";
import { isRight, measure } from "./measure.ts";
import type { Workload } from "./workload.ts";

const HEADINGS = ["workload", "sizes", "result", "default", "tuned", "rate"];
const SOFTWARE_NOTICE =
  "This is a software adapter, so the sizes are small and nothing is tuned. Its times say nothing about a GPU.";

const run = byId<HTMLButtonElement>("run");
const copy = byId<HTMLButtonElement>("copy");
const markdown = byId<HTMLTextAreaElement>("markdown");

interface Row {
  readonly cells: readonly string[];
  readonly failed: boolean;
}

function setStatus(text: string): void {
  byId("status").textContent = text;
}

async function rowOf(device: GPUDevice, workload: Workload, isSoftware: boolean): Promise<Row> {
  const { name, sizes, work } = workload;
  try {
    const { error, untuned, tuned } = await measure(device, workload, isSoftware);
    const result = `${isRight(error) ? "right" : "WRONG"} (${error.toExponential(0)})`;
    const times = [untuned, tuned].map((time) => (time === undefined ? "–" : formatDuration(time)));
    const time = tuned ?? untuned;
    const rate = time ? `${Number(((1000 * work.amount) / time).toPrecision(3))} ${work.unit}/s` : "–";
    return { cells: [name, sizes, result, ...times, rate], failed: !isRight(error) };
  } catch (error) {
    return { cells: [name, sizes, `FAILED: ${(error as Error).message}`, "–", "–", "–"], failed: true };
  }
}

function showTable(rows: readonly Row[]): void {
  const line = (tag: "th" | "td", { cells, failed }: Row) =>
    html(
      "tr",
      failed ? { class: "failed" } : {},
      cells.map((cell) => html(tag, {}, [cell])),
    );
  const head = html("thead", {}, [line("th", { cells: HEADINGS, failed: false })]);
  const body = html(
    "tbody",
    {},
    rows.map((row) => line("td", row)),
  );
  byId("table").replaceChildren(html("table", {}, [head, body]));
}

function asMarkdown(facts: readonly string[], rows: readonly Row[]): string {
  const table = [HEADINGS, HEADINGS.map(() => "---"), ...rows.map(({ cells }) => cells)];
  const lines = table.map((cells) => `| ${cells.map((cell) => cell.replace(/[\s|]+/g, " ")).join(" | ")} |`);
  return [...facts.map((fact) => `- ${fact}`), "", ...lines, ""].join("\n");
}

/** Starts WebGPU, or starts it again after a lost device, and shows the adapter. */
async function openDevice(): Promise<{ device: GPUDevice; isSoftware: boolean; facts: string[] }> {
  const device = await initWebGpu();
  const { name, isSoftware } = describeAdapter(device);
  const features = ["shader-f16", "subgroups"].filter((feature) => device.features.has(feature));
  const adapter = `Adapter: ${name || "unnamed"}${features.length > 0 ? `, with ${features.join(" and ")}` : ""}`;
  byId("adapter").textContent = adapter;
  byId("notice").textContent = isSoftware ? SOFTWARE_NOTICE : "";
  const facts = [adapter, `Browser: ${navigator.userAgent}`, ...(isSoftware ? [SOFTWARE_NOTICE] : [])];
  return { device, isSoftware, facts };
}

async function runAll(): Promise<void> {
  const { device, isSoftware, facts } = await openDevice();
  const rows: Row[] = [];
  for (const workload of [...kernelWorkloads(isSoftware), ...decoderWorkloads(isSoftware)]) {
    setStatus(`Running ${workload.name}…`);
    // Compiling blocks the page, so let it draw first.
    await new Promise((resolve) => setTimeout(resolve, 20));
    rows.push(await rowOf(device, workload, isSoftware));
    showTable(rows);
  }
  markdown.value = asMarkdown(facts, rows);
  byId("as-text").hidden = false;
  const failures = rows.filter(({ failed }) => failed).length;
  setStatus(failures > 0 ? `${failures} of ${rows.length} failed` : "All results are right");
}

function showFailure(error: unknown): void {
  setStatus("");
  byId("notice").textContent = (error as Error).message;
}

enableThemeSwitch();
run.addEventListener("click", async () => {
  run.disabled = true;
  copy.disabled = true;
  await runAll().catch(showFailure);
  run.disabled = false;
  copy.disabled = !markdown.value;
});
copy.addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(markdown.value);
    setStatus("Copied");
  } catch {
    byId<HTMLDetailsElement>("as-text").open = true;
    markdown.select();
    setStatus("The browser refused. Copy the text below.");
  }
});

try {
  await openDevice();
  setStatus("");
  run.disabled = false;
} catch (error) {
  showFailure(error);
}
