import { formatFailure, formatResult, formatSections, formatTable, formatVerdict } from "../report.js";

const GOALS = { start: 4, memory: 2, symbolic: 1 / 1.15 };

const megabytes = ({ bytes }) => `${Math.round(bytes / 1e6)} MB`;

export function formatArtefactReport({ node, cpu, starts, rounds, models, failures }) {
  const table = (legend, columns, cells) => [
    legend,
    ...formatTable([["model", ...columns, "ratio", "goal", ""], ...models.map((row) => [row.name, ...cells(row)])]),
  ];
  const startTable = (legend, key, format, goal) =>
    table(legend, ["tracefuse", "onnxruntime", "bare Node"], ({ start: { tracefuse, onnxruntime, node } }) => [
      ...[tracefuse, onnxruntime, node].map(format),
      ...formatVerdict(onnxruntime[key] / tracefuse[key], goal),
    ]);
  return formatSections([
    [`Node ${node}, ${cpu}, one thread, medians of ${starts} starts and of ${rounds} rounds`],
    startTable("From the start of a process to its first result.", "seconds", formatResult, GOALS.start),
    startTable("Peak resident memory of that process.", "bytes", megabytes, GOALS.memory),
    table(
      "A warm call, by the artefact's sizes. The ratio is fixed over symbolic.",
      ["fixed", "symbolic"],
      ({ call }) => [
        ...[call.fixed, call.symbolic].map((seconds) => formatResult({ seconds })),
        ...formatVerdict(call.fixed / call.symbolic, GOALS.symbolic),
      ],
    ),
    failures.map(formatFailure),
  ]);
}
