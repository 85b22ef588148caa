import { type ErrorCode, type SourcePosition, TracefuseError } from "../../../runtime/errors.ts";
import { LIMITS } from "../limits.ts";

const BLANK = /\s+|\/\/.*/y;
const WORD = /[\w.]+/y;
const STRING = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"/y;

/** The tokenizer of IR text. Its errors carry a line and a column. */
export class Scanner {
  readonly #text: string;
  readonly #file: string;
  #offset = 0;
  /** The last run of blanks and comments that was skipped. */
  #gap = { start: -1, end: 0 };
  #depth = 0;

  constructor(text: string, file: string) {
    // A byte-order mark takes no column in an editor.
    this.#text = text.replace(/^\uFEFF/, "");
    this.#file = file;
  }

  /** The offset of the next token. */
  get offset(): number {
    if (this.#gap.start !== this.#offset) {
      this.#gap = { start: this.#offset, end: this.#offset };
      BLANK.lastIndex = this.#offset;
      while (BLANK.test(this.#text)) this.#gap.end = BLANK.lastIndex;
    }
    return this.#gap.end;
  }

  /** Whether a line ends before the next token. */
  get atLineEnd(): boolean {
    return /[\n\r]/.test(this.#text.slice(this.#offset, this.offset));
  }

  get atEnd(): boolean {
    return this.offset === this.#text.length;
  }

  position(offset: number): SourcePosition {
    const lines = this.#text.slice(0, offset).split(/\r\n?|\n/);
    return { file: this.#file, line: lines.length, column: lines[lines.length - 1].length + 1 };
  }

  fail(reason: string, offset = this.offset, code: ErrorCode = "invalid-ir"): never {
    throw new TracefuseError(code, reason, this.position(offset));
  }

  expected(what: string): never {
    const found = /[\w.%@]{1,40}|./su.exec(this.#text.slice(this.offset, this.offset + 41))?.[0];
    return this.fail(`Expected ${what}, but found ${found ? JSON.stringify(found) : "the end of the text"}.`);
  }

  /** Consumes a match of the sticky `pattern`, if there is one. */
  match(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.offset;
    const found = pattern.exec(this.#text)?.[0];
    if (found !== undefined) this.#offset = pattern.lastIndex;
    return found;
  }

  /** Whether `token` comes next. Unlike `accept`, this does not consume it. */
  sees(token: string): boolean {
    const start = this.offset;
    const splitsWord = /\w$/.test(token) && /[\w.]/.test(this.#text.charAt(start + token.length));
    return this.#text.startsWith(token, start) && !splitsWord;
  }

  accept(token: string): boolean {
    if (!this.sees(token)) return false;
    this.#offset = this.offset + token.length;
    return true;
  }

  expect(token: string): void {
    if (!this.accept(token)) this.expected(JSON.stringify(token));
  }

  string(): string {
    const start = this.offset;
    const literal = this.match(STRING) ?? this.expected("a string in double quotes");
    try {
      return JSON.parse(literal);
    } catch {
      return this.fail("This string holds an escape or a control character that JSON does not allow.", start);
    }
  }

  /** A bare word, or a string. */
  name(what: string): string {
    return this.sees('"') ? this.string() : (this.match(WORD) ?? this.expected(what));
  }

  natural(what: string): number {
    return Number(this.match(/\d{1,15}(?![\w.])/y) ?? this.expected(what));
  }

  /** One or more items with commas between. */
  separated<T>(item: () => T): T[] {
    const items = [item()];
    while (this.accept(",")) items.push(item());
    return items;
  }

  /** Any number of items with commas between, in brackets. */
  list<T>(open: string, close: string, item: () => T): T[] {
    return this.enclosed(open, close, () => (this.sees(close) ? [] : this.separated(item)));
  }

  enclosed<T>(open: string, close: string, content: () => T): T {
    this.expect(open);
    if (++this.#depth > LIMITS.nesting) {
      const reason = `IR text may nest at most ${LIMITS.nesting} deep, but here it is ${this.#depth} deep.`;
      this.fail(reason, this.offset, "limit-exceeded");
    }
    const result = content();
    this.#depth--;
    this.expect(close);
    return result;
  }
}
