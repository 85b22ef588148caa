import { closeSync, realpathSync, statSync } from "node:fs";
import { dirname, isAbsolute, join, relative, sep } from "node:path";
import { fail } from "../../compiler/ir/location.ts";
import { checkOptions } from "../../library/core/arguments.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { openFile, reading } from "../bytes/disk.ts";
import type { RandomAccess } from "../bytes/random-access.ts";
import { checkOutputs, type ImportedModel } from "../imported/model.ts";
import { type ExternalFiles, outsideFolder } from "./external.ts";
import type { OnnxOptions } from "./load.ts";
import { type OnnxFile, openOnnx } from "./model.ts";

/** A model in Hugging Face's cache is in `CACHE/models--OWNER--NAME/snapshots/REVISION/`. This matches up to the name. */
const CACHED_REPOSITORY = /^.*[/\\]\w+--[^/\\]+(?=[/\\]snapshots[/\\])/;

/**
 * The real folders that may hold the external data of `model`: its own, and if it is a link, that of its target. In Hugging
 * Face's cache each file is a link into the blobs of the repository, or into those that all repositories share.
 */
function dataFolders(model: string): string[] {
  const own = realpathSync(dirname(model));
  const target = dirname(reading(model, () => realpathSync(model)));
  const [repository] = CACHED_REPOSITORY.exec(own) ?? [];
  const blobs = repository ? [join(repository, "blobs"), join(dirname(repository), "blobs")] : [];
  return [own, target, ...blobs];
}

function isInside(folder: string, path: string): boolean {
  const within = relative(folder, path);
  return !isAbsolute(within) && within.split(sep)[0] !== "..";
}

/** Opens external data from the folder of `model`. It adds to `descriptors`, which the caller must close. */
export function filesBeside(model: string, descriptors: number[]): ExternalFiles {
  const opened = new Map<string, RandomAccess>();
  return (location, subject) => {
    const path = join(dirname(model), location);
    const real = reading(`${subject} is stored in ${path}, which`, () => realpathSync(path));
    if (!dataFolders(model).some((folder) => isInside(folder, real))) outsideFolder(location, subject);
    if (!statSync(real).isFile()) fail("invalid-file", `${subject} is stored in ${path}, which is not a plain file.`);
    const file = opened.get(real) ?? openFile(real, descriptors);
    opened.set(real, file);
    return file;
  };
}

/** Calls `use` on the model at `path`, while its files are open. Every error names the file. */
export function withOnnxFile<T>(path: string, outputs: OnnxOptions["outputs"], use: (file: OnnxFile) => T): T {
  const descriptors: number[] = [];
  try {
    return use(openOnnx(openFile(path, descriptors), path, filesBeside(path, descriptors), outputs));
  } catch (error) {
    if (!(error instanceof TracefuseError) || error.reason.includes(`${path} `)) throw error;
    return fail(error.code, `${path}: ${error.reason}`);
  } finally {
    for (const descriptor of descriptors.splice(0)) closeSync(descriptor);
  }
}

/** Reads an `.onnx` file, and any external data inside its folder, as a function that can be traced. */
export function loadOnnxFile(path: string, options?: Pick<OnnxOptions, "outputs">): ImportedModel {
  const { outputs } = checkOptions("loadOnnxFile", options, ["outputs"]);
  if (typeof path !== "string") fail("invalid-argument", "loadOnnxFile needs the path of a file, as a string.");
  checkOutputs("loadOnnxFile", outputs);
  return withOnnxFile(path, outputs, (file) => {
    file.checkOps();
    return file.model();
  });
}
