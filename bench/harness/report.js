import { MEAN_GOAL, MODELS } from "../workloads/index.js";
import { busyCores, geometricMean, secondsPerCall } from "./statistics.js";

/** How many cores V8's own helper threads may keep busy. Beyond that an engine has more threads than it was given. */
const HELPER_CORES = 0.5;

/** Turns the outcomes of a contest into plain data: one row for each goal of each workload. */
export function buildReport(setting, engines, outcomes) {
  const rows = outcomes.flatMap(rowsOf);
  const measurements = outcomes.flatMap(({ workload, entries }) =>
    entries.filter(({ error }) => !error).map((entry) => ({ workload: workload.name, ...measure(entry, workload) })),
  );
  const shares = outcomes.flatMap(({ workload }) => rateShares(workload, rows));
  return {
    ...setting,
    engines: engines.map(({ name }) => name),
    rows,
    models: summarizeModels(rows),
    baselines: outcomes.flatMap(baselineRowsOf),
    shares,
    measurements,
    failures: failuresOf(outcomes),
  };
}

/** The geometric mean and the worst of the ratios of the whole models, if every one of them has a ratio. */
function summarizeModels(rows) {
  const found = MODELS.map(({ name }) => rows.find(({ workload, ratio }) => workload === name && ratio));
  if (found.includes(undefined)) return undefined;
  const [{ workload, ratio, goal }] = found.toSorted((a, b) => a.ratio - b.ratio);
  return {
    mean: { ratio: geometricMean(found.map((row) => row.ratio)), goal: MEAN_GOAL },
    worst: { workload, ratio, goal },
  };
}

export const failuresOf = (outcomes) =>
  outcomes.flatMap(({ workload, entries }) =>
    entries
      .filter(({ error }) => error)
      .map(({ engine, variant, error }) => ({ workload: workload.name, engine: engine.name, variant, error })),
  );

function measure(entry, { flops, repeats = 1 }) {
  const seconds = secondsPerCall(entry) / repeats;
  return {
    engine: entry.engine.name,
    variant: entry.variant,
    seconds,
    gflops: flops && flops / seconds / 1e9,
    batches: entry.batches.length,
    busyCores: busyCores(entry),
  };
}

const goalsOf = ({ goal }) => (typeof goal === "number" ? { "": goal } : goal);

/** Each variant of tracefuse has its own row and goal, and is compared with the best variant of each peer. */
function rowsOf({ workload, entries }) {
  const fastestFirst = (keep) =>
    entries
      .filter((entry) => !entry.error && keep(entry))
      .map((entry) => measure(entry, workload))
      .sort((a, b) => a.seconds - b.seconds);
  const peers = fastestFirst(({ engine }) => engine.role === "peer");
  const others = fastestFirst(({ engine }) => engine.role === "baseline" || engine.role === "ceiling");
  return Object.entries(goalsOf(workload)).map(([variant, goal]) => {
    const [own] = fastestFirst((entry) => entry.engine.role === "subject" && entry.variant === variant);
    const results = {};
    for (const result of [...(own ? [own] : []), ...peers, ...others]) results[result.engine] ??= result;
    const ratio = own && peers[0] && peers[0].seconds / own.seconds;
    return { workload: workload.name, variant, results, fastestPeer: peers[0]?.engine, ratio, goal };
  });
}

/** The same variants of tracefuse, compared with the workload's baseline. */
function baselineRowsOf({ workload, entries }) {
  if (!workload.baseline) return [];
  const { engine, variant: baseVariant = "", goal } = workload.baseline;
  const find = (keep, variant) =>
    entries.find((entry) => !entry.error && keep(entry.engine) && entry.variant === variant);
  const base = find(({ name }) => name === engine, baseVariant);
  return Object.keys(goalsOf(workload)).flatMap((variant) => {
    const subject = find(({ role }) => role === "subject", variant);
    if (!subject || !base) return [];
    const own = measure(subject, workload);
    const baseline = measure(base, workload);
    return [{ workload: workload.name, variant, own, baseline, ratio: baseline.seconds / own.seconds, goal }];
  });
}

/** For a workload that should keep part of another's GFLOP/s, the part that each engine keeps. */
function rateShares({ name, keepsRate }, rows) {
  const own = rows.find(({ workload }) => workload === name);
  const base = rows.find(({ workload }) => workload === keepsRate?.of);
  if (!base) return [];
  const shares = Object.values(own.results)
    .filter(({ engine }) => engine in base.results)
    .map(({ engine, gflops }) => [engine, gflops / base.results[engine].gflops]);
  return [{ workload: name, ...keepsRate, byEngine: Object.fromEntries(shares) }];
}

export function formatReport(report) {
  const { node, cpu, rounds, threads, tensors, engines, shares, measurements, failures } = report;
  return formatSections([
    [
      `Node ${node}, ${cpu}, ${formatThreads(threads)}, ${rounds} rounds${tensors ? ", np.array without dispose" : ""}`,
      TIMES_LEGEND,
      ...(engines.includes("native") ? ["native is onnxruntime-node: the ceiling, and no peer."] : []),
    ],
    formatTimes(report),
    formatModels(report.models),
    formatBaselines(report.baselines),
    shares.map((share) => formatShare(share, engines)),
    measurements
      .filter((each) => each.busyCores > threads + HELPER_CORES)
      .map((each) => `Warning: ${describe(each)} kept ${each.busyCores.toFixed(1)} cores busy.`),
    failures.map(formatFailure),
  ]);
}

export const TIMES_LEGEND =
  "Median time of a call, with GFLOP/s in brackets. The ratio is the fastest peer's time over tracefuse's.";

export const formatTimes = (report) =>
  formatTable([
    ["workload", ...report.engines, "ratio", "goal", ""],
    ...report.rows.map((row) => formatRow(row, report)),
  ]);

function formatModels(models) {
  if (!models) return [];
  const { mean, worst } = models;
  return formatTable([
    ["models", "ratio", "goal", ""],
    ["geometric mean", ...formatVerdict(mean.ratio, mean.goal)],
    [withVariant("worst", worst.workload), ...formatVerdict(worst.ratio, worst.goal)],
  ]);
}

function formatBaselines(rows) {
  if (rows.length === 0) return [];
  const cells = ({ workload, variant, own, baseline, ratio, goal }) => [
    withVariant(workload, variant),
    formatResult(own),
    withVariant(baseline.engine, baseline.variant),
    formatResult(baseline),
    ...formatVerdict(ratio, goal),
  ];
  return [
    "Against baselines. The ratio is the baseline's time over tracefuse's.",
    ...formatTable([["workload", "tracefuse", "baseline", "its time", "ratio", "goal", ""], ...rows.map(cells)]),
  ];
}

export const formatFailure = (failure) => `FAILED ${describe(failure)}: ${failure.error}`;

/** Joins lists of lines, with a blank line between those that are not empty. */
export const formatSections = (sections) =>
  sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join("\n"))
    .join("\n\n");

function formatRow({ workload, variant, results, ratio, goal }, { engines, failures }) {
  const cell = (engine) => {
    if (engine in results) return formatResult(results[engine]);
    return failures.some((failure) => failure.workload === workload && failure.engine === engine) ? "failed" : "-";
  };
  return [withVariant(workload, variant), ...engines.map(cell), ...formatVerdict(ratio, goal)];
}

export const formatVerdict = (ratio, goal) => [
  ratio ? `${ratio.toFixed(2)}×` : "-",
  goal ? `${Number(goal.toPrecision(3))}×` : "-",
  ratio < goal ? "missed" : "",
];

export const formatSeconds = (seconds) => (seconds === undefined ? "-" : formatResult({ seconds }));
export const formatMegabytes = (bytes) => (bytes === undefined ? "-" : `${Math.round(bytes / 1e6)} MB`);
export const formatThreads = (threads) => (threads > 1 ? `${threads} threads` : "one thread");

function formatResult({ seconds, gflops }) {
  const [unit, size] = seconds >= 1 ? ["s", 1] : seconds >= 1e-3 ? ["ms", 1e-3] : ["µs", 1e-6];
  const time = `${Number((seconds / size).toPrecision(3))} ${unit}`;
  return gflops ? `${time} (${gflops.toFixed(1)})` : time;
}

function formatShare({ workload, of, goal, byEngine }, engines) {
  const percent = (share) => `${Math.round(100 * share)}%`;
  const kept = engines.filter((engine) => engine in byEngine).map((engine) => `${engine} ${percent(byEngine[engine])}`);
  return `GFLOP/s of ${workload} as a share of ${of} (goal ${percent(goal)}): ${kept.join(", ")}`;
}

export function formatTable(rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const pad = (cell, column) => (column === 0 ? cell.padEnd(widths[column]) : cell.padStart(widths[column]));
  return rows.map((row) => row.map(pad).join("   ").trimEnd());
}

export const withVariant = (name, variant) => (variant ? `${name} (${variant})` : name);
const describe = ({ engine, variant, workload }) => `${withVariant(engine, variant)} on ${workload}`;
