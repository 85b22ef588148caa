import { LIMITS } from "../../compiler/ir/limits.ts";
import { refuse } from "../report.ts";
import type { InputArray } from "./array-file.ts";
import { parseNumber, parseValue, TextValues } from "./numbers.ts";

// The lists of numbers in JSON text are read straight into typed arrays. `JSON.parse` would make a JavaScript array of
// every row, at tens of times the size of its text, so it gets only the objects around them.

/** A string, a bare word or number, or one other character. */
const TOKEN = /\s*("[^"]*"|[^\s,[\]{}"]+|.?)/y;
const OPENS_OBJECT = /\s*\{/y;

/** The offset after the string that opens at `start`. */
function stringEnd(text: string, start: number): number {
  let at = start + 1;
  while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
  return at + 1;
}

/** Where the list that opens at `start` ends, if it does, and how many commas and line breaks it holds. */
function measureList(text: string, start: number): { end?: number; commas: number; breaks: number } {
  let depth = 0;
  let commas = 0;
  let breaks = 0;
  for (let at = start; at < text.length; at++) {
    const character = text[at];
    if (character === ",") commas++;
    else if (character === "\n") breaks++;
    else if (character === '"') at = stringEnd(text, at) - 1;
    else if (character === "[") depth++;
    else if (character === "]" && --depth === 0) return { end: at + 1, commas, breaks };
  }
  return { commas, breaks };
}

/** Replaces each list of values by `[offset]`, its position: `{"x":[1,2]}` becomes `{"x":[5]}`. Line numbers are kept. */
export function cutLists(text: string): string {
  let outline = "";
  let copied = 0;
  for (let at = 0; at < text.length; at++) {
    if (text[at] === '"') at = stringEnd(text, at) - 1;
    if (text[at] !== "[") continue;
    OPENS_OBJECT.lastIndex = at + 1;
    if (OPENS_OBJECT.test(text)) continue;
    const { end, breaks } = measureList(text, at);
    outline += `${text.slice(copied, at)}[${at}${"\n".repeat(breaks)}${end ? "]" : ""}`;
    copied = end ?? text.length;
    at = copied - 1;
  }
  return outline + text.slice(copied);
}

/** The nested lists that open at `start`, as an array. */
export function readList(text: string, start: number, file: string): InputArray {
  const values = new TextValues(measureList(text, start).commas + 1);
  const shape: number[] = [];
  const index: number[] = [];
  let at = start;
  const next = (): string => {
    TOKEN.lastIndex = at;
    const [whole, token] = TOKEN.exec(text) as RegExpExecArray;
    at += whole.length;
    return token;
  };
  const refuseFound = (found: string, wanted: string): never => {
    const place = index.length > 0 ? ` at [${index.join("][")}]` : "";
    return refuse("invalid-file", `${file} has ${found}${place}, where ${wanted} should be.`);
  };
  const refuseSyntax = (token: string): never => {
    let line = 1;
    for (let i = 0; i < at; i++) if (text[i] === "\n") line++;
    return refuse("invalid-file", `${file} is not valid JSON: Unexpected '${token.slice(0, 40)}' in line ${line}.`);
  };
  const refuseToken = (token: string, wanted: string): never => {
    if (",]}".includes(token)) refuseSyntax(token);
    return refuseFound(token === "[" ? "a list" : token === "{" ? "an object" : token.slice(0, 40), wanted);
  };

  let rank = 0;
  while (next() === "[") {
    if (++rank > LIMITS.declaredNesting)
      refuse("limit-exceeded", `${file} nests more than ${LIMITS.declaredNesting} deep.`);
  }
  const visit = (first: string): void => {
    const axis = index.length;
    if (axis === rank) {
      const value = first[0] === '"' ? parseNumber(first.slice(1, -1)) : parseValue(first);
      values.push(value ?? refuseToken(first, "a number"));
      return;
    }
    if (first !== "[") refuseToken(first, `a list of ${shape[axis]}`);
    let length = 0;
    for (let token = next(); token !== "]"; token = next()) {
      if (length > 0 && token !== ",") refuseSyntax(token);
      index[axis] = length;
      visit(length++ > 0 ? next() : token);
    }
    if (length > 0) index.pop();
    shape[axis] ??= length;
    if (length !== shape[axis]) refuseFound(`a list of ${length}`, `a list of ${shape[axis]}`);
  };
  at = start;
  visit(next());
  return values.toInput(shape, file);
}
