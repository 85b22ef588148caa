// A result is `{ name, cases, runs, mustPass? }`, a run is `{ target, outcomes }`, and an outcome is
// `{ name, error?, refused?, beyondScope?, disputed?, exempt? }`. `exempt` is the reason why the target does not promise this
// outcome, such as float64 on WebGPU. Such cases are counted separately. `suites/index.js` explains the other fields.

const passes = (outcomes) => outcomes.filter(({ error }) => !error).length;
const score = (outcomes) => `${passes(outcomes)} of ${outcomes.length}`;
const isFailure = ({ error, refused, disputed, exempt }) => error && !refused && !disputed && !exempt;
const firstLine = (error) => String(error.message).split("\n")[0];

function cell({ outcomes }) {
  const promised = outcomes.filter(({ exempt }) => !exempt);
  const exempt = outcomes.length - promised.length;
  const refused = promised.filter((outcome) => outcome.refused).length;
  const disputed = promised.filter((outcome) => outcome.disputed && outcome.error && !outcome.refused).length;
  return [
    score(promised),
    ...(refused > 0 ? [`${refused} refused`, `${outcomes.filter(isFailure).length} wrong`] : []),
    ...(disputed > 0 ? [`${disputed} disputed`] : []),
    ...(exempt > 0 ? [`${exempt} exempt`] : []),
  ].join(", ");
}

function table(results) {
  const rows = [
    ["suite", "cases", "with gradients", ...results[0].runs.map(({ target }) => target)],
    ...results.map(({ name, cases, runs }) => [
      name,
      String(cases.length),
      String(cases.filter(({ hasGradients }) => hasGradients).length),
      ...runs.map(cell),
    ]),
  ];
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const rule = widths.map((width) => "-".repeat(width));
  const line = (row) => `| ${row.map((text, column) => text.padEnd(widths[column])).join(" | ")} |`;
  return [rows[0], rule, ...rows.slice(1)].map(line).join("\n");
}

const section = (title, lines) => (lines.length > 0 ? [[title, ...lines].join("\n  ")] : []);

/** Describes each difference between the cases that passed and the list `mustPass`. WebGPU is exempt. */
function passListDifferences({ name: suite, runs, mustPass }) {
  if (!mustPass) return [];
  return runs
    .filter(({ target }) => target !== "webgpu")
    .flatMap(({ target, outcomes }) => {
      const passing = new Set(outcomes.filter(({ error }) => !error).map(({ name }) => name));
      const exempt = new Set(outcomes.filter((outcome) => outcome.exempt).map(({ name }) => name));
      const lost = [...mustPass].filter((name) => !passing.has(name) && !exempt.has(name));
      const gained = [...passing].filter((name) => !mustPass.has(name));
      return [
        ...lost.map((name) => `${suite}, ${target}, ${name}: It is listed as passing, but does not pass.`),
        ...gained.map((name) => `${suite}, ${target}, ${name}: It passes, but is not listed. --update lists it.`),
      ];
    });
}

/** The table, the refusals, the cases that are exempt and the failures, as text, and how many failures there are. */
export function report(results) {
  const all = results.flatMap(({ name: suite, runs }) =>
    runs.flatMap(({ target, outcomes }) => outcomes.map((outcome) => ({ ...outcome, suite, target }))),
  );
  const reasons = new Set(all.flatMap(({ exempt }) => exempt ?? []));
  const exemptSections = [...reasons].sort().flatMap((reason) => {
    const outcomes = all.filter(({ exempt }) => exempt === reason);
    const lines = outcomes.map(({ name, error }) => `${name}: ${error ? firstLine(error) : "agrees"}`);
    return section(`Apart on ${outcomes[0].target}, for ${reason}: ${score(outcomes)} agree.`, lines);
  });
  const line = ({ suite, target, name, error }) => `${suite}, ${target}, ${name}: ${firstLine(error)}`;
  const refusals = all.filter(({ refused, beyondScope, exempt }) => refused && !beyondScope && !exempt).map(line);
  const failures = [...all.filter(isFailure).map(line), ...results.flatMap(passListDifferences)];
  const disputes = new Set(all.filter(({ disputed }) => disputed).map(({ name, disputed }) => `${name}: ${disputed}`));
  const text = [
    ...exemptSections,
    ...section(`Expected values that contradict the specification: ${disputes.size}`, [...disputes]),
    ...section(`Refused, though within scope: ${refusals.length}`, refusals),
    ...section(`Failures: ${failures.length}`, failures),
    table(results),
  ].join("\n\n");
  return { text, failures: failures.length };
}
