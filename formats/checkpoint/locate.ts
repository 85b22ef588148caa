import { basename, dirname, join, resolve, win32 } from "node:path";
import { fromText } from "@bufbuild/protobuf/txtpb";
import { fail } from "../../compiler/ir/location.ts";
import { CheckpointStateSchema } from "../schemas/tensorflow/python/training/checkpoint_state_pb.ts";
import {
  damaged,
  decoding,
  isFile,
  isFolder,
  namesIn,
  readRange,
  refuseImpostorFile,
  shardFile,
  sizeOf,
} from "./files.ts";

// Finds the files of a checkpoint from a prefix, one of its files, a pattern, a state file or a folder.

/** `path` is the prefix of a V2 bundle, or the file or shard pattern of a V1 checkpoint. */
export type CheckpointLocation =
  | { readonly version: 2; readonly path: string }
  | { readonly version: 1; readonly path: string; readonly files: readonly string[] };

const STATE_FILE = "checkpoint";
/** A state file has two lines for each checkpoint that is kept. */
const MAX_STATE_BYTES = 2 ** 24;
/** No file system has longer names, and a far longer one is too large for a regular expression. */
const MAX_NAME_LENGTH = 1024;
const V2_ENDING = /\.(?:index|data-[\d?*]+-of-[\d?*]+)$/;
const V1_SHARD = /^(.*)-(?:\d{5}|\?{5})-of-(\d{5})$/s;

/** The checkpoints that have a file in `folder` whose name passes `test`: each as a prefix, a pattern or a file. */
function checkpointsIn(folder: string, test: (name: string) => boolean): string[] {
  const stemOf = (name: string) => name.replace(V2_ENDING, "").replace(V1_SHARD, "$1-?????-of-$2");
  const names = namesIn(folder).filter((name) => test(name) && !name.endsWith(".meta") && name !== STATE_FILE);
  return [...new Set(names.map(stemOf))].map((stem) => join(folder, stem));
}

function findUnique(path: string, candidates: readonly string[]): CheckpointLocation | undefined {
  if (candidates.length <= 1) return candidates.length === 1 ? findExact(candidates[0]) : undefined;
  const listed = candidates.slice(0, 10).map((candidate) => basename(candidate));
  return fail(
    "invalid-argument",
    `${path} could mean ${candidates.length} checkpoints. Name one: ${listed.join(", ")}.`,
  );
}

/** The checkpoint that has `path` as its prefix or as one of its files. */
function findExact(path: string): CheckpointLocation | undefined {
  for (const prefix of [path, path.replace(V2_ENDING, "")]) {
    if (isFile(`${prefix}.index`)) return { version: 2, path: prefix };
  }
  const prefix = path.replace(V2_ENDING, "");
  const siblings = namesIn(dirname(path)).map((name) => join(dirname(path), name));
  if (siblings.some((file) => file !== prefix && file.replace(V2_ENDING, "") === prefix)) {
    fail("file-not-found", `The checkpoint's index ${prefix}.index is missing. Copy all of its files together.`);
  }
  const [, stem, count] = V1_SHARD.exec(path) ?? [];
  if (Number(count) > 0 && siblings.some((file) => V1_SHARD.exec(file)?.[1] === stem)) {
    const files = Array.from({ length: Number(count) }, (_, shard) => shardFile(stem, shard, Number(count)));
    return { version: 1, path: `${stem}-?????-of-${count}`, files };
  }
  return isFile(path) ? { version: 1, path, files: [path] } : undefined;
}

/** As `findExact`, but `path` may also be the prefix of V1 shards, or have `*` and `?` in its last part. */
function findByPattern(path: string): CheckpointLocation | undefined {
  const found = findExact(path);
  if (found || basename(path).length > MAX_NAME_LENGTH) return found;
  const wildcards = basename(path)
    .replace(/[.+^${}()|[\]\\]/g, "\\$&")
    .replaceAll("?", ".")
    .replace(/\*+/g, ".*");
  const pattern = new RegExp(`^${wildcards}(?:-\\d{5}-of-\\d{5})?$`);
  const candidates = checkpointsIn(dirname(path), (name) => pattern.test(name));
  return findUnique(path, candidates);
}

function findLatest(state: string): CheckpointLocation {
  refuseImpostorFile(state);
  const text = readRange(state, 0, Math.min(sizeOf(state), MAX_STATE_BYTES))
    .toString()
    .trim();
  const saved = decoding(state, "its text", () => fromText(CheckpointStateSchema, text)).modelCheckpointPath;
  if (saved === "") damaged(state, "names no checkpoint");
  // An absolute path says where the folder was when it was saved. It may have been copied since, so look here first.
  const places = [join(dirname(state), win32.basename(saved)), resolve(dirname(state), saved)];
  const [first, second] = win32.isAbsolute(saved) ? places : places.reverse();
  const missing = `${state} names the checkpoint ${JSON.stringify(saved)}, whose files are missing.`;
  return (
    findByPattern(first) ?? findByPattern(second) ?? fail("file-not-found", `${missing} Name another by its prefix.`)
  );
}

function findInFolder(folder: string): CheckpointLocation | undefined {
  const bundle = join(folder, "variables", "variables");
  const state = join(folder, STATE_FILE);
  const isSavedModel = namesIn(folder).some(isSavedModelFile);
  if (isFile(state) && !isSavedModel) return isState(state) ? findLatest(state) : findExact(state);
  const isPart = (name: string) => V2_ENDING.test(name) || V1_SHARD.test(name) || /\.ckpt(?:-\d+)?$/.test(name);
  return findExact(bundle) ?? findUnique(folder, checkpointsIn(folder, isPart));
}

const isSavedModelFile = (name: string): boolean => /^saved_model\.pb(?:txt)?$/.test(name);

/** A checkpoint may itself be named `checkpoint`, but a table begins with a zero byte and text does not. */
const isState = (path: string): boolean =>
  basename(path) === STATE_FILE && isFile(path) && readRange(path, 0, Math.min(1, sizeOf(path)))[0] !== 0;

function find(path: string): CheckpointLocation | undefined {
  if (isFile(`${path}.index`)) return { version: 2, path };
  if (isFolder(path)) return findInFolder(path);
  if (isState(path)) return findLatest(path);
  if (isFile(path) && isSavedModelFile(basename(path))) return findInFolder(dirname(path));
  return (path.endsWith(".meta") && findByPattern(path.slice(0, -".meta".length))) || findByPattern(path);
}

export function locate(given: string): CheckpointLocation {
  const path = resolve(given);
  const found = find(path);
  if (found) return found;
  const folder = isFolder(path) ? path : dirname(path);
  const others = checkpointsIn(folder, (name) => V2_ENDING.test(name) || V1_SHARD.test(name)).slice(0, 10);
  const advice =
    others.length > 0
      ? `Its folder has ${others.map((other) => basename(other)).join(", ")}.`
      : "Give a prefix such as model.ckpt, one of its files, or the folder that it was saved in.";
  return fail("file-not-found", `There is no checkpoint at ${given}. ${advice}`);
}
