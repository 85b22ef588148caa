import {
  formatFailure,
  formatMegabytes,
  formatSeconds,
  formatSections,
  formatTable,
  formatVerdict,
} from "../report.js";

const GOALS = { start: 4, memory: 2, symbolic: 1 / 1.15 };

export function formatArtefactReport({ node, cpu, starts, rounds, models, failures }) {
  const table = (legend, columns, cells) => [
    legend,
    ...formatTable([["model", ...columns, "ratio", "goal", ""], ...models.map((row) => [row.name, ...cells(row)])]),
  ];
  const startTable = (legend, key, format, goal) =>
    table(legend, ["tracefuse", "onnxruntime", "bare Node"], ({ start: { tracefuse, onnxruntime, node } }) => [
      ...[tracefuse, onnxruntime, node].map((start) => format(start[key])),
      ...formatVerdict(onnxruntime[key] / tracefuse[key], goal),
    ]);
  return formatSections([
    [`Node ${node}, ${cpu}, one thread, medians of ${starts} starts and of ${rounds} rounds`],
    startTable("From the start of a process to its first result.", "seconds", formatSeconds, GOALS.start),
    startTable("Peak resident memory of that process.", "bytes", formatMegabytes, GOALS.memory),
    table(
      "A warm call, by the artefact's sizes. The ratio is fixed over symbolic.",
      ["fixed", "symbolic"],
      ({ call }) => [
        ...[call.fixed, call.symbolic].map(formatSeconds),
        ...formatVerdict(call.fixed / call.symbolic, GOALS.symbolic),
      ],
    ),
    failures.map(formatFailure),
  ]);
}
