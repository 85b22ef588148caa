import { closeSync, openSync, readFileSync, readSync, realpathSync, statSync } from "node:fs";
import { dirname, isAbsolute, join, relative, sep } from "node:path";
import { fail } from "../../compiler/ir/location.ts";
import { checkOptions } from "../../library/core/arguments.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import type { RandomAccess } from "../bytes/random-access.ts";
import type { ImportedModel } from "../imported/model.ts";
import { type ExternalFiles, outsideFolder } from "./external.ts";
import { checkOutputs, type OnnxOptions } from "./load.ts";
import { type OnnxFile, openOnnx } from "./model.ts";

const LONGEST_READ = 2 ** 30;

function reading<T>(file: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR") fail("file-not-found", `${file} does not exist.`);
    if (code === "EISDIR") fail("invalid-file", `${file} is a folder, not a file.`);
    return fail("invalid-file", `Cannot read ${file}: ${message}.`);
  }
}

/** Each part is read into a buffer of its own, which a tensor can take over. A pipe is read whole. */
function open(file: string, descriptors: number[]): RandomAccess {
  const stats = reading(file, () => statSync(file));
  if (!stats.isFile()) return reading(file, () => readFileSync(file));
  const descriptor = reading(file, () => openSync(file, "r"));
  descriptors.push(descriptor);
  const read = (begin: number, end: number): Uint8Array => {
    const bytes = new Uint8Array(end - begin);
    for (let at = 0; at < bytes.length; ) {
      const count = readSync(descriptor, bytes, at, Math.min(bytes.length - at, LONGEST_READ), begin + at);
      if (count === 0) throw new Error("it became shorter while it was read");
      at += count;
    }
    return bytes;
  };
  return { length: stats.size, subarray: (begin, end) => reading(file, () => read(begin, end)) };
}

function filesBeside(model: string, descriptors: number[]): ExternalFiles {
  const opened = new Map<string, RandomAccess>();
  return (location, subject) => {
    const path = join(dirname(model), location);
    const real = reading(`${subject} is stored in ${path}, which`, () => realpathSync(path));
    const within = relative(realpathSync(dirname(model)), real);
    if (isAbsolute(within) || within.split(sep)[0] === "..") outsideFolder(location, subject);
    if (!statSync(real).isFile()) fail("invalid-file", `${subject} is stored in ${path}, which is not a plain file.`);
    const file = opened.get(real) ?? open(real, descriptors);
    opened.set(real, file);
    return file;
  };
}

/** Calls `use` on the model at `path`, while its files are open. Every error names the file. */
export function withOnnxFile<T>(path: string, outputs: OnnxOptions["outputs"], use: (file: OnnxFile) => T): T {
  const descriptors: number[] = [];
  try {
    return use(openOnnx(open(path, descriptors), path, filesBeside(path, descriptors), outputs));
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
