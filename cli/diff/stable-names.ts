// IR text numbers its values in order, so one op less would change every later line. To compare two texts, each line
// of the later one takes its names from the line of the earlier one that it most likely came from.

const STRING = String.raw`"(?:[^"\\]|\\.)*"`;
const VALUE = String.raw`%(?:${STRING}|[\w.]+)`;
const STRING_OR_VALUE = new RegExp(`${STRING}|${VALUE}`, "g");
const RESULTS = new RegExp(`^ *(?:${VALUE}, )*${VALUE} =`);

// Of many lines that look alike, only the next few are weighed.
const CANDIDATES = 16;

interface Line {
  readonly position: number;
  readonly defines: readonly string[];
  readonly uses: readonly string[];
  /** The line without its names and indentation. */
  readonly form: string;
  /** The form of the first line that uses this one, which tells equal constants apart. */
  reader?: string;
}

const mapValues = (text: string, change: (name: string) => string): string =>
  text.replace(STRING_OR_VALUE, (token) => (token.startsWith("%") ? change(token) : token));

const valuesIn = (text: string): string[] =>
  (text.match(STRING_OR_VALUE) ?? []).filter((token) => token.startsWith("%"));

function analyse(texts: readonly string[]): Line[] {
  const definers = new Map<string, Line>();
  return texts.map((text, position) => {
    const defines = valuesIn(/^(?:func | *region\()/.test(text) ? text : (RESULTS.exec(text)?.[0] ?? ""));
    const form = mapValues(text.trim(), () => "%").replaceAll("arith.constant", "const");
    const line: Line = { position, defines, uses: valuesIn(text).slice(defines.length), form };
    for (const name of line.uses) (definers.get(name) as Line).reader ??= form;
    for (const name of defines) definers.set(name, line);
    return line;
  });
}

function groupBy(lines: readonly Line[], keyOf: (line: Line) => string): Map<string, Line[]> {
  const groups = new Map<string, Line[]>();
  for (const line of lines) groups.get(keyOf(line))?.push(line) ?? groups.set(keyOf(line), [line]);
  return groups;
}

const exactKey = ({ form, uses }: Line): string => `${form}\n${uses}`;

/** Follows the values of one function through a series of its texts. */
export class StableNames {
  #earlier: readonly Line[];
  #unused = 0;

  constructor(first: readonly string[]) {
    this.#earlier = analyse(first);
    for (const name of this.#earlier.flatMap(({ defines }) => defines)) {
      if (/^%\d+$/.test(name)) this.#unused = Math.max(this.#unused, Number(name.slice(1)) + 1);
    }
  }

  /** The next text of the series. A value that lives on keeps its name, and a new one gets a number never used before. */
  rename(texts: readonly string[]): string[] {
    const equal = groupBy(this.#earlier, exactKey);
    const alike = groupBy(this.#earlier, ({ form }) => form);
    const names = new Map<string, string>();
    let reached = -1;
    for (const given of analyse(texts)) {
      if (given.defines.length === 0) continue;
      const line = { ...given, uses: given.uses.map((name) => names.get(name) as string) };
      const source =
        likeliest(line, equal.get(exactKey(line)), reached) ?? related(line, alike.get(line.form), reached);
      for (const [i, name] of line.defines.entries()) names.set(name, source?.defines[i] ?? `%${this.#unused++}`);
      if (!source) continue;
      reached = source.position;
      for (const group of [equal.get(exactKey(source)), alike.get(source.form)])
        group?.splice(group.indexOf(source), 1);
    }
    const renamed = texts.map((text) => mapValues(text, (name) => names.get(name) as string));
    this.#earlier = analyse(renamed);
    return renamed;
  }
}

const likeness = (a: Line, b: Line): number =>
  2 * a.uses.filter((name, i) => name === b.uses[i]).length + Number(a.reader === b.reader);

/** The one of `lines` that is most like `line`, by preference the first after the position `reached`. */
function likeliest(line: Line, lines: readonly Line[] | undefined, reached: number): Line | undefined {
  if (!lines?.length) return undefined;
  const next = lines.findIndex(({ position }) => position > reached);
  const near = next < 0 ? lines.slice(-CANDIDATES).reverse() : lines.slice(next, next + CANDIDATES);
  return near.reduce((best, other) => (likeness(line, other) > likeness(line, best) ? other : best));
}

/** The same among lines with other operands, of which one must share an operand or its reader with `line`. */
function related(line: Line, lines: readonly Line[] | undefined, reached: number): Line | undefined {
  const best = likeliest(line, lines, reached);
  return best && likeness(line, best) > 0 ? best : undefined;
}
