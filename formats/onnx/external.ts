import { fail } from "../../compiler/ir/location.ts";
import type { RandomAccess } from "../bytes/random-access.ts";
import type { TensorProto } from "../schemas/onnx/onnx_pb.ts";

/** Opens a file of external data for the tensor `subject`. The caller may keep and change what it reads. */
export type ExternalFiles = (location: string, subject: string) => RandomAccess;

export const noExternalFiles: ExternalFiles = (location, subject) => {
  const advice = `Give its bytes, as in loadOnnx(bytes, { externalData: { ${JSON.stringify(location)}: data } }), or use loadOnnxFile of tracefuse/node.`;
  return fail("file-not-found", `${subject} is stored in the file "${location}". ${advice}`);
};

export const outsideFolder = (location: string, subject: string): never =>
  fail("invalid-model", `${subject} is stored in "${location}", but external data must be inside the model's folder.`);

/** The bytes of a tensor that is stored in another file. They are `needed` many, unless the model says otherwise. */
export function externalBytes(proto: TensorProto, needed: number, subject: string, files: ExternalFiles): Uint8Array {
  const entries = new Map(proto.externalData.map(({ key, value }) => [key, value]));
  const location = entries.get("location") || fail("invalid-file", `${subject} is external, but names no file.`);
  if (/^(?:[/\\]|[a-z]:)|\0/i.test(location) || location.split(/[/\\]/).includes(".."))
    outsideFolder(location, subject);
  const [offset = 0, length = needed] = ["offset", "length"].map((key) => {
    const text = entries.get(key);
    if (text === undefined) return undefined;
    return /^\d+$/.test(text) ? Number(text) : fail("invalid-file", `${subject} has the ${key} "${text}".`);
  });
  const file = files(location, subject);
  const end = offset + (length || needed);
  if (end <= file.length) return file.subarray(offset, end);
  return fail(
    "invalid-file",
    `${subject} takes bytes ${offset} to ${end} of "${location}", which is cut off at byte ${file.length}.`,
  );
}
