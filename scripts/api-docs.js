// Writes docs/api.md from the doc comments of the exports. With --check it writes nothing, and fails if the page is out of date.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { ts } from "ts-morph";

const pathOf = (relative) => fileURLToPath(new URL(`../${relative}`, import.meta.url));
const { exports } = JSON.parse(readFileSync(pathOf("package.json"), "utf8"));
const entries = Object.entries(exports).flatMap(([name, { types }]) =>
  types ? [[`tracefuse${name.slice(1)}`, pathOf(types)]] : [],
);
const program = ts.createProgram(
  entries.map(([, file]) => file),
  { module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ESNext, strict: true, types: [] },
);
const checker = program.getTypeChecker();
const undocumented = [];

const resolve = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);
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

function row(prefix, name, symbol) {
  const [signature] = signaturesOf(symbol);
  const comments = [signature, symbol].map((source) =>
    ts.displayPartsToString(source?.getDocumentationComment(checker)),
  );
  const text = (comments[1].split("\n\n")[0] || comments[0]).replace(/\s+/g, " ").replaceAll("|", "\\|");
  if (!text) undocumented.push(prefix + name);
  const call = signature ? `(${signature.parameters.flatMap(parameterText).join(", ")})` : "";
  return `| \`${prefix}${name}${call}\` | ${text} |`;
}

/** A section for `members`, and then one for each namespace and class among them. */
function sections(title, prefix, members) {
  const values = members
    .map((member) => [member.name, resolve(member)])
    .filter(([name, { flags }]) => flags & ts.SymbolFlags.Value && !/^(__|#)/.test(name))
    .sort(([a], [b]) => (a.toLowerCase() < b.toLowerCase() ? -1 : 1));
  const isNamespace = ([, { flags }]) => flags & ts.SymbolFlags.ValueModule;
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

const page = `${[
  "# API reference",
  "`npm run docs` writes this page from the doc comments. Braces list the options; the types say what each one means.",
  ...entries.flatMap(([name, file]) =>
    sections(name, "", checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))),
  ),
].join("\n\n")}\n`;

const faults = undocumented.length > 0 ? [`These exports have no doc comment: ${undocumented.join(", ")}.`] : [];
if (!process.argv.includes("--check")) writeFileSync(pathOf("docs/api.md"), page);
else if (readFileSync(pathOf("docs/api.md"), "utf8") !== page)
  faults.push("docs/api.md is out of date. Run npm run docs.");
for (const fault of faults) console.error(fault);
process.exitCode = faults.length > 0 ? 1 : 0;
