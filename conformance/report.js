// A result is `{ name, cases, runs }`, a run is `{ target, outcomes }`, and an outcome is `{ name, error?, apart? }`.

const score = (outcomes) => `${outcomes.filter(({ error }) => !error).length} of ${outcomes.length}`;
const firstLine = (error) => String(error.message).split("\n")[0];

function cell({ outcomes }) {
  const promised = outcomes.filter(({ apart }) => !apart);
  const apart = outcomes.length - promised.length;
  return apart > 0 ? `${score(promised)}, ${apart} apart` : score(promised);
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

/** The table, the cases that are counted apart and the failures, as text, and how many failures there are. */
export function report(results) {
  const all = results.flatMap(({ name: suite, runs }) =>
    runs.flatMap(({ target, outcomes }) => outcomes.map((outcome) => ({ ...outcome, suite, target }))),
  );
  const reasons = new Set(all.flatMap(({ apart }) => apart ?? []));
  const apartSections = [...reasons].sort().flatMap((reason) => {
    const outcomes = all.filter(({ apart }) => apart === reason);
    const lines = outcomes.map(({ name, error }) => `${name}: ${error ? firstLine(error) : "agrees"}`);
    return section(`Apart on webgpu, for ${reason}: ${score(outcomes)} agree.`, lines);
  });
  const failed = all.filter(({ error, apart }) => error && !apart);
  const failures = failed.map(({ suite, target, name, error }) => `${suite}, ${target}, ${name}: ${firstLine(error)}`);
  const text = [...apartSections, ...section(`Failures: ${failed.length}`, failures), table(results)].join("\n\n");
  return { text, failures: failed.length };
}
