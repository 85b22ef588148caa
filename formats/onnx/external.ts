import { fail } from "../../compiler/ir/location.ts";
import type { RandomAccess } from "../bytes/random-access.ts";
import type { TensorProto } from "../schemas/onnx/onnx_pb.ts";

/** Opens a file of external data. `subject` names the tensor in errors. Reads return copies, which the caller owns. */
export type ExternalFiles = (location: string, subject: string) => RandomAccess;

export const noExternalFiles: ExternalFiles = (location, subject) => {
  const advice = `Give its bytes, as in loadOnnx(bytes, { externalData: { ${JSON.stringify(location)}: data } }), or use loadOnnxFile of tracefuse/node.`;
  return fail("file-not-found", `${subject} is stored in the file "${location}". ${advice}`);
};

export const outsideFolder = (location: string, subject: string): never =>
  fail("invalid-model", `${subject} is stored in "${location}", but external data must be inside the model's folder.`);

/** Reads the bytes of a tensor from external data. `needed` is the length to read if the model does not give one. */
export function externalBytes(proto: TensorProto, needed: number, subject: string, files: ExternalFiles): Uint8Array {
  const entries = new Map(proto.externalData.map(({ key, value }) => [key, value]));
  const location = entries.get("location") || fail("invalid-file", `${subject} is external, but names no file.`);
  const isAbsoluteOrHasNul = /^(?:[/\\]|[a-z]:)|\0/i.test(location);
  if (isAbsoluteOrHasNul || location.split(/[/\\]/).includes("..")) outsideFolder(location, subject);
  const numberAt = (key: string): number | undefined => {
    const text = entries.get(key);
    if (text === undefined) return undefined;
    return /^\d+$/.test(text) ? Number(text) : fail("invalid-file", `${subject} has the ${key} "${text}".`);
  };
  const offset = numberAt("offset") ?? 0;
  const length = numberAt("length");
  const file = files(location, subject);
  const end = offset + (length || needed);
  if (end <= file.length) return file.subarray(offset, end);
  return fail(
    "invalid-file",
    `${subject} takes bytes ${offset} to ${end} of "${location}", which is cut off at byte ${file.length}.`,
  );
}
