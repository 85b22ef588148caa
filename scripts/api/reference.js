// docs/reference/api.md: a row for each export, from its doc comment.
import { ts } from "ts-morph";
import { SIGNATURES, signatureOfMethod } from "../../dist/library/public-calls/signatures.js";
import { checker, ENTRIES, isNamespace, named } from "./exports.js";

/** The exports that have no doc comment. */
export const undocumented = [];

const signaturesOf = (symbol) => checker.getTypeOfSymbol(symbol).getCallSignatures();

/** The names in the options object that a parameter takes, if it takes one. */
function optionNames(type) {
  const choices = (type.isUnion() ? type.types : [type]).flatMap((choice) =>
    checker.isTupleType(choice)
      ? checker.getTypeArguments(choice).flatMap((item) => (item.isUnion() ? item.types : item))
      : choice,
  );
  const options = choices.filter((choice) => /Options|Attrs/.test(checker.typeToString(choice)));
  return [...new Set(options.flatMap((choice) => choice.getProperties().map(({ name }) => name)))].sort();
}

function parameterText(parameter) {
  const { dotDotDotToken, questionToken } = parameter.valueDeclaration;
  const names = /^(options|attrs|rest)$/.test(parameter.name) ? optionNames(checker.getTypeOfSymbol(parameter)) : [];
  if (names.length > 0) return `{ ${names.join(", ")} }`;
  return parameter.name === "options"
    ? []
    : `${dotDotDotToken ? "..." : ""}${parameter.name}${questionToken ? "?" : ""}`;
}

/** The parameters of a function or method, with the options that it also takes by position. */
function parametersText({ parameters }, prefix, name) {
  const texts = parameters.flatMap(parameterText);
  const positional = prefix === "x." ? signatureOfMethod(name) : SIGNATURES.get(prefix + name);
  if (!positional || !texts.at(-1)?.startsWith("{") || name === "arange") return texts.join(", ");
  return texts.toSpliced(-1, 0, ...positional.optional.map((option) => `${option}?`)).join(", ");
}

function row(prefix, name, symbol) {
  const [signature] = signaturesOf(symbol);
  const comments = [signature, symbol].map((source) =>
    ts.displayPartsToString(source?.getDocumentationComment(checker)),
  );
  const text = (comments[1].split("\n\n")[0] || comments[0]).replace(/\s+/g, " ").replaceAll("|", "\\|");
  if (!text) undocumented.push(prefix + name);
  const call = signature ? `(${parametersText(signature, prefix, name)})` : "";
  return `| \`${prefix}${name}${call}\` | ${text} |`;
}

/** A section for `members`, and then one for each namespace and class among them. */
function sections(title, prefix, members) {
  const values = named(members).filter(([name, { flags }]) => flags & ts.SymbolFlags.Value && !/^(__|#)/.test(name));
  const rows = values.filter((value) => !isNamespace(value)).map(([name, symbol]) => row(prefix, name, symbol));
  const tensor = values.find(([name]) => name === "Tensor");
  return [
    [`## ${title}`, "", "| name | what it does |", "| --- | --- |", ...rows].join("\n"),
    ...(tensor ? sections("Tensor", "x.", checker.getDeclaredTypeOfSymbol(tensor[1]).getProperties()) : []),
    ...values
      .filter(isNamespace)
      .flatMap(([name, symbol]) => sections(prefix + name, `${prefix}${name}.`, checker.getExportsOfModule(symbol))),
  ];
}

export const reference = `${[
  "# API reference",
  "`npm run docs` writes this page from the doc comments. Braces list the options, and those with a `?` may also be given by position. The types say what each one means.",
  ...ENTRIES.flatMap(({ name, members }) => sections(name, "", members)),
].join("\n\n")}\n`;
