// IR text numbers its values in order, so removing one op renumbers every later line, and a diff would show them all.
// To avoid that, each line of the later text takes the names of the earlier line that it most likely came from:
//
//   before             after             after renaming
//   %0 = neg %x
//   %1 = exp %y        %0 = exp %y       %1 = exp %y

const STRING = String.raw`"(?:[^"\\]|\\.)*"`;
const VALUE = String.raw`%(?:${STRING}|[\w.]+)`;
const STRING_OR_VALUE = new RegExp(`${STRING}|${VALUE}`, "g");
const RESULTS = new RegExp(`^ *(?:${VALUE}, )*${VALUE} =`);

// When many lines look alike, only this many are compared, which keeps the time linear.
const CANDIDATES = 16;

interface IrLine {
  readonly position: number;
  readonly defines: readonly string[];
  readonly uses: readonly string[];
  /** The line without its names and indentation. */
  readonly pattern: string;
  /** The pattern of the first line that uses this one. It distinguishes equal constants. */
  firstUser?: string;
}

const mapValues = (text: string, change: (name: string) => string): string =>
  text.replace(STRING_OR_VALUE, (token) => (token.startsWith("%") ? change(token) : token));

const valuesIn = (text: string): string[] =>
  (text.match(STRING_OR_VALUE) ?? []).filter((token) => token.startsWith("%"));

function analyse(texts: readonly string[]): IrLine[] {
  const definers = new Map<string, IrLine>();
  return texts.map((text, position) => {
    const defines = valuesIn(/^(?:func | *region\()/.test(text) ? text : (RESULTS.exec(text)?.[0] ?? ""));
    const pattern = mapValues(text.trim(), () => "%").replaceAll("arith.constant", "const");
    const line: IrLine = { position, defines, uses: valuesIn(text).slice(defines.length), pattern };
    for (const name of line.uses) (definers.get(name) as IrLine).firstUser ??= pattern;
    for (const name of defines) definers.set(name, line);
    return line;
  });
}

function groupBy(lines: readonly IrLine[], keyOf: (line: IrLine) => string): Map<string, IrLine[]> {
  const groups = new Map<string, IrLine[]>();
  for (const line of lines) groups.get(keyOf(line))?.push(line) ?? groups.set(keyOf(line), [line]);
  return groups;
}

const exactKey = ({ pattern, uses }: IrLine): string => `${pattern}\n${uses}`;

/** Follows the values of one function through a series of its texts. */
export class StableNames {
  #earlier: readonly IrLine[];
  #nextNumber = 0;

  constructor(first: readonly string[]) {
    this.#earlier = analyse(first);
    for (const name of this.#earlier.flatMap(({ defines }) => defines)) {
      if (/^%\d+$/.test(name)) this.#nextNumber = Math.max(this.#nextNumber, Number(name.slice(1)) + 1);
    }
  }

  /** The next text of the series. A value that lives on keeps its name, and a new one gets a number never used before. */
  rename(texts: readonly string[]): string[] {
    const equal = groupBy(this.#earlier, exactKey);
    const alike = groupBy(this.#earlier, ({ pattern }) => pattern);
    const names = new Map<string, string>();
    let reached = -1;
    for (const given of analyse(texts)) {
      if (given.defines.length === 0) continue;
      const line = { ...given, uses: given.uses.map((name) => names.get(name) as string) };
      const source =
        bestMatch(line, equal.get(exactKey(line)), reached) ?? bestPartialMatch(line, alike.get(line.pattern), reached);
      for (const [i, name] of line.defines.entries()) names.set(name, source?.defines[i] ?? `%${this.#nextNumber++}`);
      if (!source) continue;
      reached = source.position;
      for (const group of [equal.get(exactKey(source)), alike.get(source.pattern)])
        group?.splice(group.indexOf(source), 1);
    }
    const renamed = texts.map((text) => mapValues(text, (name) => names.get(name) as string));
    this.#earlier = analyse(renamed);
    return renamed;
  }
}

const similarity = (a: IrLine, b: IrLine): number =>
  2 * a.uses.filter((name, i) => name === b.uses[i]).length + Number(a.firstUser === b.firstUser);

/** The one of `lines` that is most like `line`, by preference the first after the position `reached`. */
function bestMatch(line: IrLine, lines: readonly IrLine[] | undefined, reached: number): IrLine | undefined {
  if (!lines?.length) return undefined;
  const next = lines.findIndex(({ position }) => position > reached);
  const near = next < 0 ? lines.slice(-CANDIDATES).reverse() : lines.slice(next, next + CANDIDATES);
  return near.reduce((best, other) => (similarity(line, other) > similarity(line, best) ? other : best));
}

/** The same for lines with other operands. The match must share an operand or its first user with `line`. */
function bestPartialMatch(line: IrLine, lines: readonly IrLine[] | undefined, reached: number): IrLine | undefined {
  const best = bestMatch(line, lines, reached);
  return best && similarity(line, best) > 0 ? best : undefined;
}
