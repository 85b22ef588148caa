// Makes each script of a page a module, which sees the names that the scripts before it declared or imported.
import { ts } from "ts-morph";

const namesIn = (binding) =>
  ts.isIdentifier(binding) ? [binding.text] : binding.elements.flatMap(({ name }) => (name ? namesIn(name) : []));

/** Each name that `statement` brings into `file`, with the line that imports it elsewhere. */
function declaredBy(statement, file) {
  if (ts.isImportDeclaration(statement)) {
    const from = statement.moduleSpecifier.getText();
    const { name, namedBindings: bindings, isTypeOnly } = statement.importClause ?? {};
    const clauses = [
      ...(name ? [[name, name.text]] : []),
      ...(bindings?.name ? [[bindings.name, bindings.getText()]] : []),
      ...(bindings?.elements ?? []).map((each) => [each.name, `{ ${each.getText()} }`]),
    ];
    return clauses.map(([{ text }, clause]) => [text, `import ${isTypeOnly ? "type " : ""}${clause} from ${from};`]);
  }
  const declarations = ts.isVariableStatement(statement) ? statement.declarationList.declarations : [statement];
  return declarations
    .flatMap(({ name }) => (name ? namesIn(name) : []))
    .map((name) => [name, `import { ${name} } from "./${file}";`]);
}

const isExported = ({ modifiers }) => modifiers?.some(({ kind }) => kind === ts.SyntaxKind.ExportKeyword);

/** Gives a function from each script of one page, in order, to its `{ file, text }`. */
export function moduleMaker() {
  const known = new Map();
  return ({ code, line, language }) => {
    // A script that starts with the name of a file is that file, as it stands.
    const [, named] = /^\/\/ ([\w./-]+\.m?[jt]s)\n/.exec(code) ?? [];
    if (named) return { file: named, text: code };
    const file = `line-${line}.${language.startsWith("t") ? "ts" : "js"}`;
    const { statements } = ts.createSourceFile(file, code, ts.ScriptTarget.Latest, true);
    const own = new Map(statements.flatMap((statement) => declaredBy(statement, file)));
    const used = new Set(code.match(/[\w$]+/g));
    const imports = [...known].filter(([name]) => used.has(name) && !own.has(name)).map(([, text]) => text);
    const hidden = statements.filter((statement) => !ts.isImportDeclaration(statement) && !isExported(statement));
    const exports = new Set(hidden.flatMap((statement) => declaredBy(statement, file)).map(([name]) => name));
    for (const [name, text] of own) known.set(name, text);
    // Imports are hoisted, so at the end they leave the lines where the page has them.
    return { file, text: [code, ...imports, `export { ${[...exports].join(", ")} };\n`].join("\n") };
  };
}
