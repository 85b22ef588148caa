import {
  buildReport,
  failuresOf,
  formatFailure,
  formatSections,
  formatTable,
  formatTimes,
  TIMES_LEGEND,
  withVariant,
} from "../report.js";

/** Turns the outcomes of a contest into plain data: the counts of every variant and, from a real GPU alone, times. */
export function buildGpuReport(setting, engines, outcomes) {
  const workloads = outcomes.map(({ workload: { name, size }, entries }) => ({
    name,
    size,
    counts: entries
      .filter(({ error }) => !error)
      .map(({ engine, variant, counts }) => ({ engine: engine.name, variant, ...counts })),
  }));
  if (setting.adapter.software) return { ...setting, workloads, failures: failuresOf(outcomes) };
  return { ...buildReport(setting, engines, outcomes), workloads };
}

export function formatGpuReport(report) {
  const { node, cpu, adapter, rounds, workloads, failures } = report;
  const header = ["workload and engine", "dispatches", "submits", "pipelines", "bind groups", "KiB moved"];
  const times = adapter.software
    ? ["This is a software adapter: the sizes are small, and nothing is timed."]
    : [`${rounds} rounds. ${TIMES_LEGEND}`, "", ...formatTimes(report)];
  return formatSections([
    [`Adapter: ${adapter.name}`, `Dawn in Node ${node}, ${cpu}`],
    times,
    [
      "One warm call, with its inputs and result on the GPU. Pipelines and bind groups are those that it creates.",
      "Bytes moved are the storage bindings of every dispatch, plus buffer copies and uploads.",
    ],
    formatTable([header, ...workloads.flatMap((workload) => countRows(workload, header.length))]),
    failures.map(formatFailure),
  ]);
}

const countRows = ({ name, size, counts }, columns) => [
  Array(columns).fill("").with(0, `${name}, ${size}`),
  ...counts.map(({ engine, variant, dispatches, submits, pipelines, bindGroups, bytesMoved }) => [
    `  ${withVariant(engine, variant)}`,
    ...[dispatches, submits, pipelines, bindGroups, Math.round(bytesMoved / 1024)].map((n) => n.toLocaleString("en")),
  ]),
];
