import { ts } from "ts-morph";
import type { Declaration, DeclaredParameter } from "../declaration.ts";
import { NEW_RESULT, type TypedModel } from "./program.ts";
import { positionOf } from "./syntax.ts";
import { isStaticType, TypeReader } from "./types.ts";

function docOf(documented: ts.Symbol | ts.Signature, checker: ts.TypeChecker): string | undefined {
  const tags = documented.getJsDocTags().map(({ name, text }) => `@${name} ${ts.displayPartsToString(text)}`.trim());
  const lines = [ts.displayPartsToString(documented.getDocumentationComment(checker)), ...tags];
  return lines.join("\n").replace(/\r\n?/g, "\n").trim() || undefined;
}

/** What the source says of the function that a model exports under the name `key`. */
export function readDeclaration(source: TypedModel, key: string): Declaration {
  const checker = source.program.getTypeChecker();
  const reader = new TypeReader(source);

  function readParameter(symbol: ts.Symbol, index: number): DeclaredParameter | undefined {
    const node = symbol.valueDeclaration;
    if (!node || !ts.isParameter(node) || node.dotDotDotToken) return undefined;
    const name = ts.isIdentifier(node.name) ? node.name.text : `arg${index}`;
    const type = checker.getTypeOfSymbol(symbol);
    const declared = reader.read(type, node);
    const isSetting = isStaticType(type) || !(node.type ?? ts.getJSDocType(node));
    const keepsDefault = isSetting && (node.initializer ?? node.questionToken);
    return { name, type: keepsDefault ? { ...declared, kind: "constant", value: undefined } : declared };
  }

  function readExport(exported: ts.Symbol): Declaration {
    const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    const node = symbol.valueDeclaration ?? exported.declarations?.[0];
    const type = checker.getTypeOfSymbol(symbol);
    const signatures = type.getCallSignatures();
    const signature = signatures.length === 1 ? signatures[0] : undefined;
    const parameters = signature?.parameters.map(readParameter);
    // The comment and the return annotation of a function do not describe its gradient.
    const own = type.getProperty(NEW_RESULT) ? undefined : signature;
    const returns = own?.declaration && (own.declaration.type ?? ts.getJSDocReturnType(own.declaration));
    return {
      position: node && positionOf(ts.getNameOfDeclaration(node) ?? node),
      doc: docOf(symbol, checker) ?? (own && docOf(own, checker)),
      parameters: parameters?.every((parameter) => parameter !== undefined) ? parameters : undefined,
      result: returns && reader.read(own.getReturnType(), returns),
    };
  }

  const module = checker.getSymbolAtLocation(source.entry);
  const exported = module && checker.getExportsOfModule(module).find(({ name }) => name === key);
  return exported ? readExport(exported) : {};
}
