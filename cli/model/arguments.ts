import type { DType } from "../../compiler/ir/dtype.ts";
import { type Spec, spec } from "../../library/transforms/tracing.ts";
import { type SourcePosition, TracefuseError } from "../../runtime/errors.ts";
import { listChoices } from "../display/text.ts";
import { refuse } from "../report.ts";
import type { Declaration, DeclaredType, InputType, TypeProblem } from "./declaration.ts";
import type { ModelRequest } from "./request.ts";

const TENSOR = 'Tensor<"float32", ["batch", 784]>';

const PROBLEM_MESSAGES: Readonly<Record<TypeProblem | "tensor", (type: string) => [problem: string, fix: string]>> = {
  tensor: (type) => [`is a ${type}, which does not spell out its dtype and every size`, `Write ${TENSOR}`],
  unannotated: () => ["has no type annotation", `Write one such as ${TENSOR}`],
  unresolved: (type) => [`has the type ${type}, which says nothing here`, `Import the type or write ${TENSOR}`],
  array: (type) => [`is ${type}, an array of unknown length`, "Write a tuple such as [Layer, Layer]"],
  recursive: (type) => [`has the type ${type}, which contains itself`, "Write a type of fixed depth"],
  other: (type) => [`has the type ${type}`, "Use tensors and numbers, in tuples and plain objects"],
};

const undeclared = (position: SourcePosition | undefined): DeclaredType => ({
  kind: "unknown",
  problem: "unannotated",
  text: "any",
  position,
});

const declaredBy = (leaf: InputType, { position }: DeclaredType): DeclaredType =>
  leaf === "number" ? { kind: "number", text: leaf, position } : { kind: "tensor", text: "Tensor", position, ...leaf };

/** Makes the arguments to trace on, from annotations, `--spec`, `--dim` and the types of inputs. */
export class ArgumentBuilder {
  /** The named sizes met so far, fixed or not. */
  readonly symbols = new Set<string>();
  readonly #request: ModelRequest;
  readonly #paths = new Set<string>();
  #functionName = "";

  constructor(request: ModelRequest) {
    this.#request = request;
  }

  /** The arguments of the function `name`, by the names of its parameters. */
  build(name: string, { parameters, position }: Declaration): Map<string, unknown> {
    this.#functionName = name;
    const declared = parameters ?? this.#keysUnder("").map((key) => ({ name: key, type: undeclared(position) }));
    if (!parameters && declared.length === 0) {
      const advice = "Export a function that lists them, or give each in order with --spec 'x=float32[batch,784]'.";
      refuse("missing-annotation", `The types do not say what parameters ${name} takes. ${advice}`, position);
    }
    const args = declared.map((parameter) => [parameter.name, this.#tree(parameter.type, parameter.name)] as const);
    return new Map(args.slice(0, args.findLastIndex(([, value]) => value !== undefined) + 1));
  }

  checkSpecsUsed(file: string): void {
    const stray = [...this.#request.specs.keys()].find((path) => !this.#paths.has(path));
    if (stray === undefined) return;
    refuse(
      "usage",
      `--spec names "${stray}", which is no input of ${file}. ${listChoices("inputs", [...this.#paths])}`,
    );
  }

  /** The keys directly below `prefix` in the dotted paths of the flags: `params.` and `params.w.0` give `w`. */
  #keysUnder(prefix: string): string[] {
    const paths = [
      ...this.#request.specs.keys(),
      ...this.#request.fixed.paths,
      ...(this.#request.examples?.keys() ?? []),
    ];
    const below = paths.filter((path) => path.startsWith(prefix));
    return [...new Set(below.map((path) => path.slice(prefix.length).split(".")[0]))];
  }

  #tree(type: DeclaredType, path: string): unknown {
    const given = this.#request.specs.get(path);
    const constant = this.#request.fixed.fix(path, given ? declaredBy(given, type) : type);
    if (constant) {
      this.#paths.add(path);
      for (const { symbol } of constant.sizes) this.symbols.add(symbol);
      return constant;
    }
    if (type.kind === "tuple") return type.items.map((item, i) => this.#tree(item, `${path}.${i}`));
    if (type.kind === "object") {
      return Object.fromEntries([...type.fields].map(([key, field]) => [key, this.#tree(field, `${path}.${key}`)]));
    }
    if (given) return this.#leaf(given, path);
    if (type.kind === "number") return this.#leaf("number", path);

    const example = this.#request.examples?.get(path);
    if (type.kind === "tensor") {
      const other = example === "number" ? { dtype: "float32", shape: [] } : example;
      const { dtype = other?.dtype, shape = other?.shape } = type;
      return dtype !== undefined && shape
        ? this.#leaf({ dtype, shape }, path, type.position)
        : this.#refuseUndeclared(type, path);
    }
    if (type.kind === "constant" && type.value !== undefined) return type.value;
    if (example) return this.#leaf(example, path);
    const keys = this.#keysUnder(`${path}.`);
    if (keys.length === 0) return type.kind === "constant" ? undefined : this.#refuseUndeclared(type, path);
    const child = (key: string | number): unknown => this.#tree(undeclared(type.position), `${path}.${key}`);
    if (keys.every((key) => /^\d+$/.test(key))) return keys.map((_, i) => child(i));
    return Object.fromEntries(keys.map((key) => [key, child(key)]));
  }

  #leaf(leaf: InputType, path: string, position?: SourcePosition): Spec | number {
    this.#paths.add(path);
    // Any number will do, since it becomes a parameter of the graph.
    if (leaf === "number") return 0;
    for (const size of leaf.shape) if (typeof size === "string") this.symbols.add(size);
    const shape = leaf.shape.map((size) => (typeof size === "string" ? (this.#request.dims.get(size) ?? size) : size));
    try {
      return spec(leaf.dtype as DType, shape);
    } catch (error) {
      if (!(error instanceof TracefuseError)) throw error;
      const code = this.#request.specs.has(path) ? "usage" : error.code;
      return refuse(code, `The type of ${path} is not valid: ${error.reason}`, position);
    }
  }

  #refuseUndeclared(type: DeclaredType, path: string): never {
    const kind = type.kind === "unknown" ? type.problem : "tensor";
    const [problem, fix] = PROBLEM_MESSAGES[kind](type.text);
    const inside = kind === "array" ? `${path}.0` : path;
    const flags = `--spec '${inside}=float32[batch,784]'${this.#request.examples ? ` or --input ${inside}=FILE.npy` : ""}`;
    const isJavaScript = /\.[cm]?js$/.test(type.position?.file ?? "");
    const declare = isJavaScript ? `Declare it with ${flags}.` : `${fix}, or pass ${flags}.`;
    const advice = `${declare} If it holds weights, --weights ${path}=FILE fixes it.`;
    return refuse(
      "missing-annotation",
      `The parameter ${path} of ${this.#functionName} ${problem}. ${advice}`,
      type.position,
    );
  }
}
