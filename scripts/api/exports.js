// What the built package exports, as the type checker sees it.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Project, ts } from "ts-morph";

export const pathOf = (relative) => fileURLToPath(new URL(`../../${relative}`, import.meta.url));

const { exports } = JSON.parse(readFileSync(pathOf("package.json"), "utf8"));
// The API of tracefuse/ort is that of onnxruntime-common, which documents it.
const files = Object.entries(exports).flatMap(([name, { types }]) =>
  types && name !== "./ort" ? [[`tracefuse${name.slice(1)}`, pathOf(types)]] : [],
);
const project = new Project({
  compilerOptions: { module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ESNext, strict: true, types: [] },
});
for (const [, file] of files) project.addSourceFileAtPath(file);
const program = project.getProgram().compilerObject;

export const checker = program.getTypeChecker();

/** Each entry point that has types, with the symbols that it exports. */
export const ENTRIES = files.map(([name, file]) => {
  const symbol = checker.getSymbolAtLocation(program.getSourceFile(file));
  return { name, members: symbol ? checker.getExportsOfModule(symbol) : [] };
});

export const isNamespace = ([, { flags }]) => flags & ts.SymbolFlags.ValueModule;

/** `[name, symbol]` for each of `members` in alphabetical order, with re-exports followed to their source. */
export const named = (members) =>
  members
    .map((member) => [member.name, member.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(member) : member])
    .sort(([a], [b]) => (`${a.toLowerCase()} ${a}` < `${b.toLowerCase()} ${b}` ? -1 : 1));
