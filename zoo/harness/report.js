import {
  formatMegabytes,
  formatSeconds,
  formatSections,
  formatTable,
  formatThreads,
} from "../../bench/harness/report.js";
import { geometricMean } from "../../bench/harness/statistics.js";

/** Adds to the outcomes of the models each subject's ratios, their means, and the list of failures. */
export function buildReport(setting, engines, outcomes) {
  const peer = engines.find(({ role }) => role === "peer")?.name;
  const subjects = engines.filter(({ role }) => role === "subject").map(({ name }) => name);
  const ratiosOf = (seconds = {}) =>
    Object.fromEntries(
      subjects.filter((name) => seconds[name] && seconds[peer]).map((name) => [name, seconds[peer] / seconds[name]]),
    );
  const models = outcomes.map((outcome) => ({
    ...outcome,
    rows: outcome.rows.map((row) => ({ ...row, ratios: ratiosOf(row.seconds) })),
  }));
  const means = subjects.flatMap((engine) => meanOf(engine, models));
  return { ...setting, peer, subjects, models, means, failures: models.flatMap(failuresOf) };
}

export const modelRatio = ({ rows }, engine) => geometricMean(rows.map(({ ratios }) => ratios[engine]));

/** Each model counts once, however many rows it has. The 4-bit models' large ratios could carry the mean, so it is also given without them. */
function meanOf(engine, models) {
  const timed = models.filter(({ rows }) => rows.length > 0 && rows.every(({ ratios }) => engine in ratios));
  const groups = { "all models": timed, "without 4-bit models": timed.filter(({ fourBit }) => !fourBit) };
  return Object.entries(groups)
    .filter(([, group]) => group.length > 0)
    .map(([of, group]) => ({
      engine,
      of,
      models: group.length,
      ratio: geometricMean(group.map((model) => modelRatio(model, engine))),
    }));
}

const failuresOf = ({ model, failure, engines }) =>
  [{ failure }, ...engines]
    .filter((each) => each.failure)
    .map(({ engine, failure }) => ({ model, engine, error: failure }));

const formatRatio = (ratio) => (ratio === undefined ? "-" : `${ratio.toFixed(2)}×`);

export function formatReport(report) {
  const { node, host, cpu, threads, mode, models, failures } = report;
  return formatSections([
    [`${host === "node" ? `Node ${node}` : host}, ${cpu}, ${formatThreads(threads)}`],
    ...models.flatMap(formatProfiles),
    formatChecks(models),
    formatAnswers(models),
    ...(mode === "time" ? [formatStarts(models), formatTimes(report), report.means.map(formatMean)] : []),
    models.filter(({ note }) => note).map(({ model, note }) => `Note on ${model}: ${note}`),
    failures.map(({ model, engine, error }) => `FAILED ${model}${engine ? ` on ${engine}` : ""}: ${error}`),
  ]);
}

const formatProfiles = ({ model, rows }) =>
  rows.filter(({ profile }) => typeof profile === "string").map(({ name, profile }) => [`${model}: ${name}`, profile]);

function formatChecks(models) {
  const rows = models.flatMap(({ model, tolerance, engines }) =>
    engines.map(({ engine, failure, largestError, compilations }) => [
      model,
      engine,
      failure ? "FAILED" : "right",
      failure ? "-" : largestError.toExponential(1),
      tolerance.toExponential(0),
      String(compilations ?? "-"),
    ]),
  );
  return formatTable([["model", "engine", "result", "error", "tolerance", "compilations"], ...rows]);
}

const formatAnswers = (models) =>
  models.flatMap(({ model, engines: [first] }) => (first?.answer ? [`${model}: ${first.answer}`] : []));

function formatStarts(models) {
  const rows = models.flatMap(({ model, engines }) =>
    engines.map(({ engine, firstResultSeconds, peakBytes, weightBytes }) => [
      model,
      engine,
      formatSeconds(firstResultSeconds),
      formatMegabytes(peakBytes),
      weightBytes && peakBytes ? `${formatMegabytes(weightBytes)} (${formatRatio(peakBytes / weightBytes)})` : "",
    ]),
  );
  return [
    "From the start of a new process to its first result or token.",
    ...formatTable([["model", "engine", "first result", "peak memory", "weights (peak over them)"], ...rows]),
  ];
}

function formatTimes({ models, subjects, peer }) {
  const cells = (model, { name, seconds, ratios }) => [
    `${model}: ${name}`,
    formatSeconds(seconds[peer]),
    ...subjects.flatMap((subject) => [formatSeconds(seconds[subject]), formatRatio(ratios[subject])]),
  ];
  return [
    `Median time of a call or a token. A ratio is ${peer}'s time over that of the engine before it.`,
    ...formatTable([
      ["row", peer, ...subjects.flatMap((subject) => [subject, "ratio"])],
      ...models.flatMap(({ model, rows }) => rows.map((row) => cells(model, row))),
    ]),
  ];
}

const formatMean = ({ engine, of, models, ratio }) =>
  `Geometric mean of ${engine}, ${of} (${models} timed): ${formatRatio(ratio)}`;
