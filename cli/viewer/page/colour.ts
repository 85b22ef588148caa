import type { Language } from "../data.ts";
import { html } from "./dom.ts";

/** The kinds of token in a language, which are also their CSS classes. The first that matches wins. */
function grammar(tokens: Record<string, RegExp>): RegExp {
  const choices = Object.entries(tokens).map(([kind, { source }]) => `(?<${kind}>${source})`);
  return new RegExp(choices.join("|"), "g");
}

const string = /"(?:[^"\\]|\\.)*"/;
const number = /(?<![\w.])-?(?:0x[\da-f]+|\d+(?:\.\d+)?(?:e[+-]?\d+)?|Infinity|NaN)[fiun]?\b/;
const type = /\b(?:bf16|[fiuc](?:8|16|32|64)|bool)\b(?:\[[^\]]*\])?/;
const call = /\b[A-Za-z_]\w*(?=\()/;

const GRAMMARS: Record<Language, RegExp> = {
  source: grammar({
    comment: /\/\/.*|\/\*.*?(?:\*\/|$)|^\s*\*(?:\/|\s|$).*/,
    string: /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`/,
    keyword:
      /(?<!\.)\b(?:import|export|from|default|const|let|var|function|return|if|else|for|while|of|in|new|class|type|interface|readonly|as|async|await|throw|true|false|null)\b/,
    call,
    type: /\b[A-Z][a-z]\w*/,
    number,
  }),
  outline: grammar({ string, comment: /^[\w.]+:\d+/, call: /[\w.]+/ }),
  ir: grammar({
    comment: /\b(?:loc|name)\((?:"(?:[^"\\]|\\.)*"|[^")])*\)|^tracefuse-ir.*/,
    string,
    value: /[%@][\w.]+/,
    keyword: /\b(?:func|region|return|require|signature|optimized|true|false)\b/,
    call: /(?<=^ *(?:%[^=]* = )?)[a-z][\w.]*/,
    type,
    number,
  }),
  kernels: grammar({
    heading: /\bkernel \d+/,
    comment: /(?<=^ +)(?:schedule:|reads:|writes:|ops\b|not fused ).*| at .*/,
    string,
    keyword: /\b(?:program|for|along|once|if|else|loop|while|next|give|repeat|times|case|reduce|of|from)\b/,
    value: /\bb\d+\b|@[\w.]+/,
    call: /(?<= = )[a-z_]{2,}\w*/,
    type,
    number,
  }),
  wat: grammar({
    comment: /;;.*/,
    string,
    heading: /(?<=^ \(func )\S+/,
    value: /\$[\w.]+/,
    keyword:
      /(?<=\()(?:module|func|param|result|local|type|import|export|block|loop|if|then|else|br\w*|call|return)(?![\w.])/,
    call: /(?<=\()[\w.]+/,
    type: /\b(?:[if](?:32|64)|v128)\b/,
    number,
  }),
  wgsl: grammar({
    heading: /^\/\/ Kernel \d+/,
    comment: /(?<=^\/\/ Kernel \d+).*|\/\/.*/,
    keyword: /\b(?:fn|let|var|const|for|if|else|loop|while|break|continue|return|true|false)\b/,
    value: /@\w+/,
    type: /\b(?:[fiu]32|bool|vec\d\w?|array|atomic)\b/,
    call,
    number,
  }),
};

// Only the start of a line is coloured, as a line can hold a thousand constants.
const COLOURED_LENGTH = 1000;

/** `line` as spans, with every place where `query` matches in a `<mark>`. A match over several tokens has several. */
export function colour(line: string, language: Language, query: RegExp | undefined): (Node | string)[] {
  const found = query ? [...line.matchAll(query)].map((match) => [match.index, match.index + match[0].length]) : [];
  const pieces: (Node | string)[] = [];
  let done = 0;
  const upTo = (end: number): (Node | string)[] => {
    const parts: (Node | string)[] = [];
    for (const [from, to] of found) {
      if (to <= done || from >= end) continue;
      const start = Math.max(from, done);
      parts.push(
        line.slice(done, start),
        html("mark", { "data-column": from }, [line.slice(start, Math.min(to, end))]),
      );
      done = Math.min(to, end);
    }
    parts.push(line.slice(done, end));
    done = end;
    return parts;
  };
  for (const { 0: text, index, groups = {} } of line.slice(0, COLOURED_LENGTH).matchAll(GRAMMARS[language])) {
    const kind = Object.keys(groups).find((name) => groups[name] !== undefined) ?? "";
    pieces.push(...upTo(index), html("span", { class: kind }, upTo(index + text.length)));
  }
  return [...pieces, ...upTo(line.length)];
}
