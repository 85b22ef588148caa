import { fromBinary } from "@bufbuild/protobuf";
import { SavedTensorSlicesSchema } from "../schemas/tensorflow/core/util/saved_tensor_slice_pb.ts";
import { damaged, decoding } from "./files.ts";
import { assemble, boxOf, sliceKey, type VariableSlice } from "./slices.ts";
import { openTable } from "./table.ts";
import { sliceValues } from "./v1-values.ts";
import { type CheckpointVariable, checkVersion, quote, typeOf } from "./variables.ts";

// A V1 checkpoint: each shard is a table whose first entry lists its slices, and whose other entries hold them.

/** The variables in the shards `files`. `label` is what errors call them together. */
export function openV1(files: readonly string[], label: string): Map<string, CheckpointVariable> {
  const variables = new Map<string, CheckpointVariable & { slices: VariableSlice[] }>();
  for (const file of files) {
    const table = openTable(file);
    const listing = table.get("");
    const meta = listing && decoding(file, "its header", () => fromBinary(SavedTensorSlicesSchema, listing).meta);
    if (!meta) return damaged(file, "is a table, but not a checkpoint: it has no list of variables");
    checkVersion(file, meta.versions);
    for (const { name, ...saved } of meta.tensor) {
      const type = typeOf(file, name, saved.type, saved.shape);
      const { dtype, shape, slices } = variables.get(name) ?? { ...type, slices: [] as VariableSlice[] };
      if (dtype !== type.dtype || String(shape) !== String(type.shape)) {
        damaged(file, `disagrees with another shard on the dtype or shape of ${quote(name)}`);
      }
      for (const slice of saved.slice) {
        const box = boxOf(file, name, shape, slice);
        const load = () => {
          const message = table.get(sliceKey(name, slice)) ?? damaged(file, `lacks a slice of ${quote(name)}`);
          return decoding(file, quote(name), () => sliceValues(message, { ...type, shape: box.shape }));
        };
        slices.push({ ...box, load });
      }
      variables.set(name, { ...type, slices, load: () => assemble(label, name, type, slices) });
    }
  }
  return new Map([...variables].sort(([a], [b]) => (a < b ? -1 : 1)));
}
