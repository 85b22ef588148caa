// Adds the optional arguments of library/public-calls/signatures.ts to the declarations in dist/:
//
//   linspace(start, stop, options?: LinspaceOptions)
//   linspace(start, stop, ...options: PositionalOptions<LinspaceOptions, [num: "num", endpoint: "endpoint", …]>)
//
// A mapped type over the namespaces could not do this: it would lose overloads, type parameters and doc comments.
import { writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { Project, ts } from "ts-morph";

/** The declared signatures of a function or method: its overloads, or the type of its constant. */
const signaturesOf = (symbol) =>
  symbol.declarations.map((node) => (ts.isVariableDeclaration(node) ? node.type : node)).filter(ts.isFunctionLike);

/** The text of the type of the options that `parameter` takes, if it takes any. */
function optionsTypeOf(parameter) {
  if (parameter?.name.getText() !== "options") return undefined;
  // `...options: ReduceArguments<SumOptions>` allows an axis alone.
  return (parameter.dotDotDotToken ? parameter.type.typeArguments[0] : parameter.type).getText();
}

export async function addPositionalTypes(dist) {
  const folder = join(dist, "library/public-calls");
  const { SIGNATURES, signatureOfMethod } = await import(pathToFileURL(join(folder, "signatures.js")));
  const project = new Project({
    compilerOptions: { module: ts.ModuleKind.NodeNext, types: [] },
    skipLoadingLibFiles: true,
  });
  const entry = project.addSourceFileAtPath(join(dist, "library/declarations.d.ts")).compilerNode;
  const checker = project.getProgram().compilerObject.getTypeChecker();
  const memberOf = (module, name) => {
    const member = checker.tryGetMemberInModuleExports(name, module);
    return member.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(member) : member;
  };
  const exported = (path) => path.split(".").reduce(memberOf, checker.getSymbolAtLocation(entry));

  /** The new text of each parameter. */
  const edits = new Map();
  function rewrite(name, symbol, position, optional) {
    const parameters = signaturesOf(symbol).map((node) => node.parameters[position]);
    const names = optional.map((option) => `${option}: "${option}"`).join(", ");
    if (!parameters.some(optionsTypeOf))
      throw new Error(`signatures.ts expects the options of ${name} at position ${position}.`);
    for (const parameter of parameters.filter(optionsTypeOf)) {
      const path = relative(dirname(parameter.getSourceFile().fileName), join(folder, "positional.js"));
      const type = `import("./${path.replaceAll("\\", "/")}").PositionalOptions<${optionsTypeOf(parameter)}, [${names}]>`;
      edits.set(parameter, `...options: ${type}`);
    }
  }
  for (const [name, { required, optional }] of SIGNATURES) {
    // Its required parameters vary in number, so `ArangeArguments` spells its forms out.
    if (name !== "np.arange") rewrite(name, exported(name), required, optional);
  }
  for (const method of checker.getDeclaredTypeOfSymbol(exported("Tensor")).getProperties()) {
    const signature = signatureOfMethod(method.name);
    // `x.reshape(2, 3)` takes sizes in those positions.
    if (signature && method.name !== "reshape")
      rewrite(method.name, method, signature.required - 1, signature.optional);
  }

  // From the end of each file, so that the positions of the other edits stay right.
  const texts = new Map();
  for (const [parameter, replacement] of [...edits].sort(([a], [b]) => b.pos - a.pos)) {
    const { fileName, text: original } = parameter.getSourceFile();
    const text = texts.get(fileName) ?? original;
    texts.set(fileName, text.slice(0, parameter.getStart()) + replacement + text.slice(parameter.end));
  }
  for (const [fileName, text] of texts) writeFileSync(fileName, text);
}
