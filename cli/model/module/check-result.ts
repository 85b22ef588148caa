import { type Dim, namedDim } from "../../../compiler/ir/dim.ts";
import { type Graph, namedSizesOf } from "../../../compiler/ir/graph.ts";
import { signatureOf } from "../../../compiler/ir/signature.ts";
import { formatShape } from "../../../compiler/ir/types.ts";
import type { ErrorCode } from "../../../runtime/errors.ts";
import type { Structure } from "../../../runtime/manifest.ts";
import { refuse } from "../../report.ts";
import type { DeclaredType } from "../declaration.ts";

/** Throws unless `graph` gives what its return annotation says. `fixed` holds the sizes set by `--dim`. */
export function checkResult(graph: Graph, annotation: DeclaredType, fixed: ReadonlyMap<string, number>): void {
  const sizes = new Map<string, Dim>([...fixed, ...namedSizesOf(graph).map((name) => [name, namedDim(name)] as const)]);

  const requiredEqual = (a: Dim, b: Dim): boolean =>
    graph.conditions.some(({ left, relation, right }) => relation === "==" && left === a && right === b);

  function sizeMatches(written: number | string, traced: Dim): boolean {
    // A size name that occurs only in the result is bound to the first size that it is compared with.
    if (typeof written === "string" && !sizes.has(written)) sizes.set(written, traced);
    const wanted = typeof written === "string" ? (sizes.get(written) as Dim) : written;
    return wanted === traced || requiredEqual(wanted, traced) || requiredEqual(traced, wanted);
  }

  function describe(structure: Structure | undefined): string {
    if (structure === null || structure === undefined) return "nothing";
    if (Array.isArray(structure)) return `an array of ${structure.length}`;
    if (typeof structure === "object") return `an object with the keys {${Object.keys(structure).join(", ")}}`;
    const { dtype, shape } = graph.results[structure].type;
    return dtype + formatShape(shape);
  }

  function check(declared: DeclaredType, structure: Structure | undefined, path: readonly (string | number)[]): void {
    const reject = (code: ErrorCode): never => {
      const subject = path.length > 0 ? `The result ${path.join(".")}` : "The result";
      const reason = `${subject} of ${graph.name} is declared as ${declared.text}, but it is ${describe(structure)}.`;
      return refuse(code, reason, declared.position);
    };
    // The types are read without strict null checks, so any of them may have allowed null.
    if (structure === null || declared.kind === "unknown" || declared.kind === "constant") return;
    if (declared.kind === "tuple") {
      const items = Array.isArray(structure) ? structure : reject("tree-mismatch");
      if (items.length !== declared.items.length) reject("tree-mismatch");
      for (const [i, item] of declared.items.entries()) check(item, items[i], [...path, i]);
    } else if (declared.kind === "object") {
      const isObject = typeof structure === "object" && !Array.isArray(structure);
      const fields = new Map(isObject ? Object.entries(structure) : reject("tree-mismatch"));
      for (const [key, field] of declared.fields) {
        if (fields.has(key) || !declared.optional.has(key)) check(field, fields.get(key), [...path, key]);
      }
    } else {
      const traced = typeof structure === "number" ? graph.results[structure].type : reject("tree-mismatch");
      const { dtype = traced.dtype, shape } = declared.kind === "number" ? { shape: [] } : declared;
      if (dtype !== traced.dtype) reject("dtype-mismatch");
      if (shape && shape.length !== traced.shape.length) reject("shape-mismatch");
      if (shape?.some((size, axis) => !sizeMatches(size, traced.shape[axis]))) reject("shape-mismatch");
    }
  }

  check(annotation, signatureOf(graph).result, []);
}
