import { realpathSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Project, ts } from "ts-morph";
import { catchStackOverflow } from "./syntax.ts";

/** A model as TypeScript sees it. */
export interface TypedModel {
  readonly program: ts.Program;
  readonly entry: ts.SourceFile;
  /** The entry and what it imports, apart from packages. */
  readonly files: readonly ts.SourceFile[];
  /** The stub that replaces the package `tracefuse`. */
  readonly library: ts.SourceFile;
}

/** The property that marks a function whose result is no longer the one that its source declares. */
export const NEW_RESULT = "hasNewResult";

// A stub of the library's types, with just enough to read a signature. The real types take far longer to load. They also
// widen the parameters of `jit(f)` to any tensor, whereas these keep the annotations of `f`. vmap is left out, because
// its arguments have one more axis than the annotations say.
const LIBRARY_TYPES = `
export declare class Tensor<D = DType, S = Shape> { private constructor(); }
export type DType = string;
type Shape = readonly (number | string)[];
export declare function jit<F>(f: F, options?: unknown): F;
export declare function grad<F>(f: F, options?: unknown): F & { ${NEW_RESULT}: true };
export { jit as checkpoint, jit as customJvp, jit as customVjp };
export { grad as valueAndGrad, grad as jacfwd, grad as jacrev, grad as hessian };
`;
const LIBRARY_PATH = fileURLToPath(new URL("tracefuse.d.ts", import.meta.url));

export function openProgram(file: string): TypedModel {
  const project = new Project({
    compilerOptions: {
      allowJs: true,
      allowImportingTsExtensions: true,
      module: ts.ModuleKind.ESNext,
      moduleDetection: ts.ModuleDetectionKind.Force,
      moduleResolution: ts.ModuleResolutionKind.Bundler,
      target: ts.ScriptTarget.ESNext,
      strict: false,
      // Enough for tuples, Record, Readonly and the like, and a small part of the default.
      lib: ["lib.es5.d.ts"],
      types: [],
      paths: { tracefuse: [LIBRARY_PATH], "tracefuse/*": [LIBRARY_PATH] },
    },
  });
  const library = project.createSourceFile(LIBRARY_PATH, LIBRARY_TYPES).compilerNode;
  const { entry, program } = catchStackOverflow(file, () => {
    const entry = project.addSourceFileAtPath(realpathSync(file)).compilerNode;
    const program = project.getProgram().compilerObject;
    // This binds every file, which a signature needs in any case.
    program.getTypeChecker();
    return { entry, program };
  });
  const isOwn = (source: ts.SourceFile) =>
    !source.isDeclarationFile && !program.isSourceFileFromExternalLibrary(source);
  return { program, entry, library, files: program.getSourceFiles().filter(isOwn) };
}
