import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { runCommand } from "../bench/harness/command.js";
import { geometricMean } from "../bench/harness/statistics.js";
import { modelRatio } from "./harness/report.js";

const USAGE = `Usage: node zoo/chart.js REPORT [REPORT] > docs/images/models.svg

Draws the models' ratios from one or two reports of "node zoo/main.js --json", one for each version of Node. It leaves
out the 4-bit models, whose bars would dwarf the rest.`;

// The picture brings its own background, since it cannot know the colour of the page. It follows the reader's scheme.
const STYLE = `
  text { font: 12px system-ui, sans-serif; fill: #1f2328 } .strong { font-weight: 600 } .faint { fill: #59636e }
  .card { fill: #fff; stroke: #d1d9e0 } .level { stroke: #1f2328; stroke-dasharray: 3 3 }
  .series0 { fill: #80b7f0 } .series1 { fill: #0b5cc4 }
  @media (prefers-color-scheme: dark) {
    text { fill: #f0f6fc } .faint { fill: #9198a1 }
    .card { fill: #0d1117; stroke: #3d444d } .level { stroke: #f0f6fc }
    .series0 { fill: #2b62a8 } .series1 { fill: #79c0ff }
  }`;
const ENGINE = "tracefuse";
const TITLE = "Times as fast as ONNX Runtime Web, on one thread";
const WIDTH = 720;
const MARGIN = 20;
const LEFT = 150;
const RIGHT = 650;
const TOP = 76;
const BAR = 12;
const ROW_GAP = 8;

const escapeText = (value) => value.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
const round = (value) => Number(value.toFixed(1));
const text = (x, y, content, { style = "", anchor = "start" } = {}) =>
  `<text x="${round(x)}" y="${round(y)}" class="${style}" text-anchor="${anchor}">${escapeText(content)}</text>`;
const rectangle = (x, y, width, height, style) =>
  `<rect x="${x}" y="${y}" width="${round(width)}" height="${height}" rx="2" class="${style}"/>`;

function rowsOf(reports) {
  const ratioOf = ({ models }, name) =>
    modelRatio(
      models.find(({ model }) => model === name),
      ENGINE,
    );
  const names = reports[0].models.filter(({ fourBit }) => !fourBit).map(({ model }) => model);
  const rows = names.map((title) => ({ title, ratios: reports.map((report) => ratioOf(report, title)) }));
  const means = reports.map((_, series) => geometricMean(rows.map(({ ratios }) => ratios[series])));
  return [...rows, { title: "geometric mean", style: "strong", ratios: means }];
}

function drawChart(reports) {
  const rows = rowsOf(reports);
  const unit = (RIGHT - LEFT) / Math.max(1, ...rows.flatMap(({ ratios }) => ratios));
  const pitch = reports.length * BAR + ROW_GAP;
  const bottom = TOP + rows.length * pitch;
  const height = bottom + 30;

  const drawKey = ({ node }, series) => [
    rectangle(LEFT + 100 * series, 46, 12, 12, `series${series}`),
    text(LEFT + 100 * series + 18, 57, `Node ${node.replace(/^v(\d+)\S*/, "$1")}`),
  ];
  const drawBar = (top, style) => (ratio, series) => [
    rectangle(LEFT, top + series * BAR, ratio * unit, BAR - 1, `series${series}`),
    text(LEFT + Math.max(ratio, 1) * unit + 6, top + series * BAR + 10, `${ratio.toFixed(1)}×`, { style }),
  ];
  const drawRow = ({ title, ratios, style }, row) => [
    text(LEFT - 10, TOP + row * pitch + (ratios.length * BAR) / 2 + 4, title, { style, anchor: "end" }),
    ...ratios.flatMap(drawBar(TOP + row * pitch, style)),
  ];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" role="img">`,
    `<title>${TITLE}</title>`,
    `<style>${STYLE}\n</style>`,
    rectangle(0.5, 0.5, WIDTH - 1, height - 1, "card"),
    text(LEFT, 30, TITLE, { style: "strong" }),
    ...reports.flatMap(drawKey),
    ...rows.flatMap(drawRow),
    `<path d="M${round(LEFT + unit)} ${TOP - 6}V${bottom - 2}" class="level"/>`,
    text(LEFT + unit, bottom + 14, "ONNX Runtime Web, 1×", { style: "faint", anchor: "middle" }),
    text(WIDTH - MARGIN, bottom + 14, reports[0].cpu, { style: "faint", anchor: "end" }),
    "</svg>",
  ].join("\n");
}

function readReport(path) {
  const report = JSON.parse(readFileSync(path, "utf8"));
  if (report.mode !== "time" || report.failures.length > 0) throw new Error(`${path} does not time all its models.`);
  return report;
}

function parseCommandLine() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { help: { type: "boolean", short: "h", default: false } },
  });
  if (!values.help && ![1, 2].includes(positionals.length)) throw new Error("Give one or two reports.");
  return { ...values, reports: positionals.map(readReport) };
}

await runCommand(USAGE, parseCommandLine, ({ reports }) => {
  console.log(drawChart(reports));
  return 0;
});
