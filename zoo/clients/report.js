import {
  formatMegabytes,
  formatSeconds,
  formatSections,
  formatTable,
  formatThreads,
} from "../../bench/harness/report.js";

const formatTask = (seconds) => (seconds > 0 ? formatSeconds(seconds) : "under 50 ms");
const speedUp = (ours, theirs) => `${(theirs / ours).toFixed(2)}×`;
const share = (ours, theirs) => (ours && theirs ? `${Math.round((100 * ours) / theirs)}%` : "-");

/** Each figure's label, its format, and how tracefuse's is set against ONNX Runtime Web's. */
const FIGURES = {
  call: ["a call", formatSeconds, speedUp],
  firstResultCold: ["first result, cold", formatSeconds, speedUp],
  firstResultWarm: ["first result, warm", formatSeconds, speedUp],
  longestTaskLoading: ["longest task, loading", formatTask, () => ""],
  longestTask: ["longest task, with calls", formatTask, () => ""],
  peakBytesCold: ["peak memory, cold", formatMegabytes, share],
  peakBytesWarm: ["peak memory, warm", formatMegabytes, share],
};

const formatTimes = ({ task, onnxruntime, tracefuse }) =>
  formatTable([
    [task, "ONNX Runtime Web", "tracefuse", ""],
    ...Object.entries(FIGURES).map(([key, [label, format, ratio]]) => [
      `  ${label}`,
      format(onnxruntime[key]),
      format(tracefuse[key]),
      ratio(tracefuse[key], onnxruntime[key]),
    ]),
  ]);

function formatChecks(checks) {
  if (checks.length === 0) return [];
  const rows = checks.map(({ task, host, error }) => [task, host, error?.toExponential(1) ?? "same text"]);
  const answers = new Map(checks.map(({ task, answer }) => [task, `${task}: ${JSON.stringify(answer)}`]));
  return [formatTable([["agrees with ONNX Runtime", "host", "error"], ...rows]), [...answers.values()]];
}

export const formatReport = ({ node, cpu, threads, checks, times, failures }) =>
  formatSections([
    [`Node ${node}, ${cpu}, ${formatThreads(threads)}`],
    ...formatChecks(checks),
    ...times.map(formatTimes),
    failures.map(({ task, host, error }) => `FAILED ${task} in ${host}: ${error}`),
  ]);
