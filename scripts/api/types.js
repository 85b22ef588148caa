// Spells declarations out so that the text depends on nothing private. A type that is not exported is written in place,
// unless it holds itself: then it is named after the first export that reaches it, as in `Graph$1`.
import { ts } from "ts-morph";

const indent = (text) => `  ${text.replaceAll("\n", "\n  ")}`;
const block = (lines) => (lines.length > 0 ? `{\n${lines.map(indent).join("\n")}\n}` : "{}");
const isPrivate = (node) =>
  ts.getCombinedModifierFlags(node) & ts.ModifierFlags.NonPublicAccessibilityModifier ||
  (node.name && ts.isPrivateIdentifier(node.name));
const isOurs = ({ declarations }) =>
  declarations?.every((node) => !node.getSourceFile().fileName.includes("/node_modules/"));

/** The name that a node refers to a type or a value by. */
const referenceIn = (node) =>
  ts.isTypeReferenceNode(node)
    ? node.typeName
    : ts.isImportTypeNode(node)
      ? node.qualifier
      : ts.isTypeQueryNode(node)
        ? node.exprName
        : undefined;

/** A type is `{ text }`, with its `choices` if it is a union. A `loose` one needs brackets inside another. */
const tight = ({ text, loose }) => (loose ? `(${text})` : text);

/** A long list of strings has a line for each, so that a new one changes no other. */
function union(parts) {
  const choices = [...new Set(parts.flatMap((part) => part.choices ?? tight(part)))].sort();
  const isList = choices.length > 8 && choices.every((choice) => choice.startsWith('"'));
  return { text: isList ? `oneOf ${block(choices)}` : choices.join(" | "), choices, loose: true };
}

export class TypeWriter {
  #checker;
  #names;
  #exported;
  #pending = [];
  #owner = "";
  #count = 0;

  /** `names` gives the public name of each exported symbol. */
  constructor(checker, names) {
    this.#checker = checker;
    this.#names = new Map(names);
    this.#exported = new Set(names.keys());
  }

  /** The entries for an export, and then for the recursive types that it is the first to reach. */
  entries(name, symbol) {
    [this.#owner, this.#count] = [name, 0];
    const entries = this.#declare(name, symbol);
    for (const reached of this.#pending) entries.push(...this.#declare(this.#names.get(reached), reached));
    this.#pending = [];
    return entries;
  }

  #declare(name, symbol, scope = new Map()) {
    // An interface that merges with a class adds members to it, and those are listed with the class.
    const merged = symbol.declarations.find(ts.isClassDeclaration);
    const entries = (merged ? [merged] : symbol.declarations).map((node) => {
      if (ts.isFunctionDeclaration(node) || ts.isVariableDeclaration(node))
        return `${name}: ${this.#body(node, scope).text}`;
      const head = `${ts.isClassDeclaration(node) ? "class" : "type"} ${name}${this.#generics(node, scope)}`;
      return `${head} = ${this.#body(node, scope).text}`;
    });
    return [...new Set(entries)];
  }

  #body(node, scope) {
    if (ts.isFunctionDeclaration(node)) return { text: this.#signature(node, scope, " =>"), loose: true };
    if (!ts.isClassDeclaration(node) && !ts.isInterfaceDeclaration(node))
      return this.#type(node.type ?? node.initializer, scope);
    const inherited = this.#checker
      .getTypeAtLocation(node)
      .getProperties()
      .filter(isOurs)
      .flatMap(({ declarations }) => declarations.filter(({ parent }) => parent !== node));
    const foreign = (node.heritageClauses ?? [])
      .flatMap(({ types }) => types)
      .filter((base) => !/^(Omit|Pick)</.test(base.getText()))
      .filter((base) => !isOurs(this.#checker.getTypeAtLocation(base).symbol ?? {}))
      .map((base) => `${this.#splice(base, scope)} & `);
    return { text: foreign.join("") + this.#members([...node.members, ...inherited], scope) };
  }

  /** One line each and in order of name, so that a new member adds a line and changes none. Overloads keep their order. */
  #members(members, scope) {
    const nameOf = (member) => member.name?.getText() ?? "";
    const lines = members
      .filter((member) => !isPrivate(member))
      .sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : nameOf(a) > nameOf(b) ? 1 : 0))
      .map((member) => this.#splice(member, scope).replace(/[;,]$/, ""));
    return block(lines);
  }

  #generics({ typeParameters }, scope) {
    return typeParameters ? `<${typeParameters.map((each) => this.#splice(each, scope)).join(", ")}>` : "";
  }

  #signature(node, scope, arrow) {
    const parameters = node.parameters.map((each) => this.#splice(each, scope)).join(", ");
    return `${this.#generics(node, scope)}(${parameters})${arrow} ${this.#type(node.type, scope).text}`;
  }

  #type(node, scope) {
    if (ts.isParenthesizedTypeNode(node)) return this.#type(node.type, scope);
    if (referenceIn(node)) return this.#reference(node, scope);
    if (ts.isTypeLiteralNode(node)) return { text: this.#members(node.members, scope) };
    if (ts.isFunctionTypeNode(node)) return { text: this.#signature(node, scope, " =>"), loose: true };
    if (ts.isUnionTypeNode(node)) return union(node.types.map((each) => this.#type(each, scope)));
    if (ts.isIndexedAccessTypeNode(node) || node.operator === ts.SyntaxKind.KeyOfKeyword) {
      const { types } = this.#checker.getTypeFromTypeNode(node);
      if (types?.every((each) => each.isStringLiteral()))
        return union(types.map(({ value }) => ({ text: `"${value}"` })));
    }
    const loose = [ts.isConditionalTypeNode, ts.isIntersectionTypeNode, ts.isInferTypeNode].some((is) => is(node));
    return { text: this.#splice(node, scope), loose: loose || ts.isTypeOperatorNode(node) };
  }

  /** The text of `node` on one line, without comments, with each type in it spelled out. */
  #splice(node, scope) {
    const { text } = node.getSourceFile();
    const gap = (from, to) =>
      text
        .slice(from, to)
        .replace(/\/\*.*?\*\//gs, "")
        .replace(/\s+/g, " ");
    const binds = ts.isArrayTypeNode(node) || ts.isIndexedAccessTypeNode(node) || ts.isIntersectionTypeNode(node);
    let result = "";
    let at = node.getStart();
    node.forEachChild((child) => {
      const inner = ts.isTypeNode(child) ? this.#type(child, scope) : { text: this.#splice(child, scope) };
      result += gap(at, child.getStart()) + (binds ? tight(inner) : inner.text);
      at = child.end;
    });
    return result + gap(at, node.end);
  }

  #symbolAt(name) {
    const symbol = this.#checker.getSymbolAtLocation(name);
    return symbol && symbol.flags & ts.SymbolFlags.Alias ? this.#checker.getAliasedSymbol(symbol) : symbol;
  }

  #reference(node, scope) {
    const symbol = this.#symbolAt(referenceIn(node));
    if (scope.has(symbol)) return scope.get(symbol);
    const given = (node.typeArguments ?? []).map((each) => this.#type(each, scope));
    const query = ts.isTypeQueryNode(node) ? "typeof " : "";
    const list = given.map(({ text }) => text).join(", ");
    const call = (name) => ({ text: `${query}${name}${list && `<${list}>`}` });
    if (!symbol || !isOurs(symbol) || symbol.flags & ts.SymbolFlags.TypeParameter)
      return call(referenceIn(node).getText());
    if (!this.#names.has(symbol) && this.#holdsItself(symbol)) {
      this.#names.set(symbol, `${this.#owner}$${++this.#count}`);
      this.#pending.push(symbol);
    }
    if (this.#names.has(symbol)) return call(this.#names.get(symbol));
    const [declaration] = symbol.declarations;
    const inner = new Map();
    for (const [i, parameter] of (query ? [] : (declaration.typeParameters ?? [])).entries())
      inner.set(this.#symbolAt(parameter.name), given[i] ?? this.#type(parameter.default, inner));
    return this.#body(declaration, inner);
  }

  /** Whether `symbol` reaches itself without passing through an export. */
  #holdsItself(symbol) {
    const reached = new Set();
    const visit = (node) => {
      const name = referenceIn(node) ?? (ts.isExpressionWithTypeArguments(node) && node.expression);
      const target = name && this.#symbolAt(name);
      if (target && isOurs(target) && !this.#exported.has(target) && !reached.has(target)) {
        reached.add(target);
        target.declarations.forEach(visit);
      }
      node.forEachChild(visit);
    };
    symbol.declarations.forEach(visit);
    return reached.has(symbol);
  }
}
