import { type Dim, substituteDim, toSize } from "../../compiler/ir/dim.ts";
import { NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { leafPaths } from "../../compiler/ir/signature.ts";
import { formatShape, sameShape, type TensorType } from "../../compiler/ir/types.ts";
import { specialize } from "../../compiler/ops/specialize.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { SizeBindings } from "../../runtime/sizes.ts";
import { describe } from "../core/arguments.ts";
import { dtypeOfArray, isTypedArray } from "../core/data.ts";
import { isWeak, toTensor } from "../core/operands.ts";
import { Tensor } from "../core/tensor.ts";
import { flatten, leavesLike, unflattenLike } from "../core/trees.ts";
import { type AnyFunction, functionName } from "./functions.ts";
import { parameterNames } from "./parameter-names.ts";
import { Spec } from "./tracing.ts";

/** The specs of one argument. `null` stands for a part that is left as usual. */
export type SpecTree = Spec | null | readonly SpecTree[] | { readonly [key: string]: SpecTree };

type SpecInput = Tensor | number;

/** The type that `leaf` has in the place of `spec`. A number takes the dtype of the spec. */
function typeAt(spec: Spec, leaf: unknown): TensorType | undefined {
  if (isWeak(leaf)) return { dtype: spec.dtype, shape: [] };
  if (leaf instanceof Tensor) return leaf.type;
  return isTypedArray(leaf) ? { dtype: dtypeOfArray(leaf), shape: [leaf.length] } : undefined;
}

/** The option `specs` of `jit`: checks arguments against their specs, and binds the named sizes. */
export class ArgumentSpecs {
  readonly #f: AnyFunction;
  readonly #trees: readonly { structure: Structure; specs: readonly (Spec | null)[] }[];

  constructor(f: AnyFunction, option: unknown) {
    const reject = (got: unknown): never => {
      const expected = 'an array with a tree of specs, or null, for each argument, such as [spec("float32", ["n"])]';
      return fail("invalid-option", `The option specs of jit must be ${expected}, but holds ${describe(got)}.`);
    };
    this.#f = f;
    this.#trees = Array.from(Array.isArray(option) ? option : reject(option), (tree) => {
      const leaves: unknown[] = [];
      const structure = flatten(tree, leaves, (node) => node === null || node === undefined);
      const specs = leaves.map((leaf) => {
        if (leaf instanceof Spec) return leaf;
        return leaf === null || leaf === undefined ? null : reject(leaf);
      });
      return { structure, specs };
    });
  }

  /**
   * Returns the named sizes, and `args` with each leaf replaced by its spec if it has one. Throws if a leaf does not
   * fit.
   */
  bind(args: readonly unknown[], isStatic: (position: number) => boolean) {
    const caller = functionName(this.#f);
    const names = parameterNames(this.#f, this.#trees.length);
    const bindings = new SizeBindings<Dim>();
    const { sizes, origins } = bindings;

    const check = (spec: Spec, leaf: unknown, path: string): Spec => {
      const type = typeAt(spec, leaf);
      const reject = (code: "dtype-mismatch" | "shape-mismatch", detail = ""): never => {
        const expected = `${spec.dtype}${formatShape(spec.shape)}${detail}`;
        const got = type && !isWeak(leaf) ? `${type.dtype}${formatShape(type.shape)}` : describe(leaf);
        return fail(code, `The argument ${path} of ${caller} should be ${expected}, as its spec says, but is ${got}.`);
      };
      if (type?.dtype !== spec.dtype) return reject("dtype-mismatch");
      const declared = spec.shape.map(toSize);
      if (bindings.bind(path, declared, type.shape)) return spec;
      const name = declared.find((size, axis) => typeof size === "string" && sizes.get(size) !== type.shape[axis]);
      const clashes = typeof name === "string" && declared.length === type.shape.length;
      return reject("shape-mismatch", clashes ? ` with ${name} = ${sizes.get(name)} from ${origins.get(name)}` : "");
    };

    const generalized = [...args];
    for (const [i, { structure, specs }] of this.#trees.entries()) {
      if (specs.every((spec) => spec === null)) continue;
      if (i < args.length && isStatic(i)) {
        fail("invalid-option", `The argument ${names[i]} of ${caller} is static, so its entry in specs must be null.`);
      }
      const leaves = leavesLike(structure, args[i], `The argument ${names[i]} of ${caller}`);
      for (const [leaf, path] of leafPaths(structure, names[i])) {
        const spec = specs[leaf];
        if (spec) leaves[leaf] = check(spec, leaves[leaf], path);
      }
      generalized[i] = unflattenLike(args[i], structure, leaves);
    }
    return { generalized, sizes };
  }
}

/** Converts each number that was passed for a tensor spec to a scalar tensor. */
export const withScalars = (graph: Graph, inputs: readonly SpecInput[]): SpecInput[] =>
  inputs.map((input, i) => {
    const { dtype } = graph.parameters[i].type;
    return dtype !== NUMBER_DTYPE && isWeak(input) ? toTensor(graph.name, input, dtype) : input;
  });

/** Specializes `graph` for a call inside another trace, whose sizes may themselves be symbolic. */
export function atSizes(graph: Graph, sizes: ReadonlyMap<string, Dim>, inputs: readonly SpecInput[]): Graph {
  for (const [i, input] of inputs.entries()) {
    const shape = graph.parameters[i].type.shape.map((dim) => substituteDim(dim, (name) => sizes.get(name)));
    if (typeof input === "number" || sameShape(shape, input.type.shape)) continue;
    const cause = `The specs of ${graph.name} and the enclosing trace use one name for two sizes`;
    fail("shape-mismatch", `${cause}, in ${formatShape(input.type.shape)}. Rename the size in specs.`);
  }
  return specialize(graph, sizes);
}
