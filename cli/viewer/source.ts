import { existsSync } from "node:fs";
import { basename, isAbsolute } from "node:path";
import type { Operation } from "../../compiler/ir/graph.ts";
import { labelOf } from "../../compiler/ir/names.ts";
import { quoted } from "../../compiler/ir/text/printer.ts";
import { readText } from "../files/read.ts";
import type { Source } from "./data.ts";

const isModule = (file: string): boolean => /\.[cm]?[jt]sx?$/.test(file);

/** For a model without source: a row for each place that ops came from, or for each op that names none. */
function outline(operations: readonly Operation[]): Source {
  const places = new Map<string | Operation, { place: string; labels: Set<string>; row: number }>();
  const rows = operations.map((op) => {
    const position = op.location?.position;
    const line = position && `${quoted(basename(position.file))}:${position.line}`;
    const place = [line, op.scope && JSON.stringify(op.scope)].filter(Boolean).join(" ");
    const entry = places.get(place || op) ?? { place, labels: new Set(), row: places.size };
    places.set(place || op, entry);
    entry.labels.add(quoted(labelOf(op)));
    return entry.row;
  });
  const lines = [...places.values()].map(({ place, labels }) => `${place}  ${[...labels].join(", ")}`.trimStart());
  return { language: "outline", text: lines.join("\n"), numbers: lines.map((_, i) => i + 1), rows };
}

/** The files that `operations` were written in, end to end. A path in a model file, such as IR text, is never read. */
export function sourceOf(model: string, operations: readonly Operation[]): Source {
  const positions = operations.map((op) => op.location?.position);
  const files = [...new Set(isModule(model) ? positions.flatMap((position) => position?.file ?? []) : [])]
    .filter((file) => isAbsolute(file) && isModule(file) && existsSync(file))
    .sort((a, b) => Number(basename(b) === basename(model)) - Number(basename(a) === basename(model)));
  if (files.length === 0) return outline(operations);

  const lines: string[] = [];
  const numbers: number[] = [];
  const headings = new Map<string, number>();
  for (const file of files) {
    headings.set(file, lines.length);
    const own = readText(file)
      .trimEnd()
      .split(/\r\n?|\n/);
    for (const [number, line] of [quoted(basename(file)), ...own].entries()) {
      lines.push(line);
      numbers.push(number);
    }
  }
  const rows = positions.map((position) =>
    position && headings.has(position.file) ? (headings.get(position.file) as number) + position.line : -1,
  );
  return { language: "source", text: lines.join("\n"), numbers, rows };
}
