import { EDGES, mutateBytes } from "./bytes.js";

const TOKEN = /"[^"\n]*"|'[^'\n]*'|[%@]?[A-Za-z_][\w.]*|%\d+|\d+(?:\.\d+)?|->|\.\.\.|\s+|./gsu;
const ODD_NUMBERS = ["0.5", "-0", "1e9", "1e400", "1e-400", "NaN", "Infinity", "007", "9".repeat(40)];
const ODD_WORDS = ["__proto__", "constructor", "toString", "null", "true", "é", "😀", "\\", "\0", "\uFEFF", "\r"];

const tokensOf = (text) => text.match(TOKEN) ?? [];
const kindOf = (token) => (/^\d/.test(token) ? "0" : /^\w/.test(token) ? "a" : /^["'%@]/.test(token) ? token[0] : ",");

/** A token that may stand where `token` does, so that the text often still parses. */
function likeToken(token, known, choices) {
  const kind = kindOf(token);
  if (kind === "0") {
    if (choices.chance(0.6))
      return String(choices.pick([0, 1, -1, Number(token) + 1, Number(token) - 1, choices.below(9)]));
    return String(choices.pick(choices.chance(0.7) ? EDGES : ODD_NUMBERS));
  }
  if (/["']/.test(kind) && choices.chance(0.3)) return kind + choices.pick(["", ...ODD_WORDS]) + kind;
  return choices.pick(known.filter((other) => kindOf(other) === kind)) ?? token;
}

function changeToken(text, words, choices) {
  const tokens = tokensOf(text);
  const known = choices.chance(0.7) || words.length === 0 ? tokens : words;
  const places = tokens.flatMap((token, i) => (kindOf(token) === "," ? [] : [i]));
  const at = (choices.chance(0.8) ? choices.pick(places) : undefined) ?? choices.below(tokens.length);
  const token = tokens[at] ?? "";
  if (choices.chance(0.65)) return tokens.toSpliced(at, 1, likeToken(token, known, choices)).join("");
  const other = choices.pick(choices.chance(0.8) ? known : ODD_WORDS) ?? "";
  const repeated = token.slice(0, 20).repeat(choices.pick([2, 100, 20_000]));
  return tokens
    .toSpliced(at, 1, choices.pick(["", other, other + token, `${token}, ${token}`, repeated, `${repeated}xx`]))
    .join("");
}

/** Drops, repeats, moves or replaces one of `items`. */
export function changeList(items, choices) {
  const at = choices.below(items.length);
  const to = choices.below(items.length);
  const item = items.slice(at, at + 1);
  const rest = items.toSpliced(at, 1);
  return choices.pick([
    rest,
    rest,
    items.toSpliced(to, 0, ...item),
    rest.toSpliced(to, 0, ...item),
    items.toSpliced(to, 1, ...item),
  ]);
}

/** Replaces a token wherever it stands, which keeps types and names in step. */
function changeEverywhere(text, words, choices) {
  const tokens = tokensOf(text);
  const old = choices.pick(tokens.filter((token) => kindOf(token) !== ",")) ?? "";
  const replacement = likeToken(old, [...tokens, ...words], choices);
  return tokens.map((token) => (token === old ? replacement : token)).join("");
}

/** `text` with a few tokens or lines changed. `words` are tokens of its language that it may lack. */
export function mutateText(text, choices, words = []) {
  const changeLines = (current) => changeList(current.split(/(?<=\n)/), choices).join("");
  const changes = [changeToken, changeToken, changeToken, changeEverywhere, changeLines];
  return choices.repeat(text, (current) => choices.pick(changes)(current.slice(0, 100_000), words, choices));
}

/** The `mutate` of a parser whose seeds are the text of `file`. */
export const textMutator = (file, words) => (text, choices) => ({
  [file]: choices.chance(0.1) ? mutateBytes(Buffer.from(text), choices) : Buffer.from(mutateText(text, choices, words)),
});

export const textOf = (bytes) => new TextDecoder().decode(bytes);
