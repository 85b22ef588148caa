import { join } from "node:path";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { CheckpointReader } from "tracefuse/node";
import { openTable } from "../../../dist/formats/checkpoint/table.js";
import {
  BundleEntryProtoSchema,
  BundleHeaderProtoSchema,
} from "../../../dist/formats/schemas/tensorflow/core/protobuf/tensor_bundle_pb.js";
import { SavedTensorSlicesSchema } from "../../../dist/formats/schemas/tensorflow/core/util/saved_tensor_slice_pb.js";
import { checksum, writeTable } from "../../../test/support/checkpoints.js";
import { fixture, fixturePath, fixturesIn } from "../fixtures.js";
import { mutateBytes, mutateFile } from "../mutate/bytes.js";
import { mutateMessage } from "../mutate/messages.js";
import { changeList, textMutator } from "../mutate/text.js";
import { assertThat, checkLength, unlessRefused } from "../oracle.js";

const FOLDER = "fixtures/checkpoints";

const filesOf = (prefix) =>
  Object.fromEntries(
    fixturesIn(FOLDER)
      .filter((file) => file.startsWith(prefix))
      .map((file) => [file.replace(prefix, "model"), fixture(`${FOLDER}/${file}`)]),
  );

const entriesOf = (file) =>
  Array.from(openTable(fixturePath(`${FOLDER}/${file}`)).entries(), ({ key, value }) => [key, value()]);

/** A table with a changed value, key, order or block. It is written again, so its checksums are valid. */
function mutateTable(entries, choices, mutateValue) {
  const layout = { snappy: choices.chance(0.3), perBlock: 1 + choices.below(8) };
  const at = choices.chance(0.3) ? 0 : choices.below(entries.length);
  const [key, value] = entries[at];
  if (choices.chance(0.7)) return writeTable(entries.with(at, [key, mutateValue(key, value)]), layout);
  const tamper = (block) => (choices.chance(0.3) ? mutateBytes(block, choices) : block);
  if (choices.chance(0.6)) return writeTable(entries, { ...layout, tamper });
  const renamed = entries.with(at, [mutateBytes(Buffer.from(key, "latin1"), choices), value]);
  return writeTable(choices.pick([renamed, changeList(entries, choices)]), layout);
}

/** Changes an entry of a bundle, and recomputes the checksum of the bytes that it points to. */
function mutateBundleEntry(bytes, files, choices) {
  const changed = mutateMessage(BundleEntryProtoSchema, bytes, choices);
  try {
    const entry = fromBinary(BundleEntryProtoSchema, changed);
    const before = fromBinary(BundleEntryProtoSchema, bytes);
    if (["shardId", "offset", "size"].every((field) => entry[field] === before[field])) return changed;
    const shard = Object.values(files)[entry.shardId];
    entry.crc32c = checksum(shard.subarray(Number(entry.offset), Number(entry.offset + entry.size)));
    return toBinary(BundleEntryProtoSchema, entry);
  } catch {
    // It no longer decodes, or names no shard.
    return changed;
  }
}

async function readEveryVariable(path) {
  const reader = CheckpointReader.open(path);
  const dtypes = reader.getVariableToDataTypeMap();
  for (const [name, shape] of Object.entries(reader.getVariableToShapeMap())) {
    assertThat(reader.hasTensor(name), "A variable is listed, but not there.");
    const dtype = dtypes[name];
    const data = await unlessRefused(() =>
      dtype === "string" ? reader.getStrings(name) : reader.getTensor(name).data(),
    );
    if (data) checkLength({ dtype: dtype.replace("128", "64"), shape, data });
  }
}

export const checkpointV1 = {
  count: 80,
  onDisk: true,
  seeds: () => [{ files: filesOf("v1"), entries: entriesOf("v1.ckpt") }],
  mutate({ files, entries }, choices) {
    if (choices.chance(0.1)) return mutateFile(files, choices);
    return {
      "model.ckpt": mutateTable(entries, choices, (_, value) => mutateMessage(SavedTensorSlicesSchema, value, choices)),
    };
  },
  read: (_, folder) => readEveryVariable(join(folder, "model.ckpt")),
};

export const checkpointV2 = {
  count: 150,
  onDisk: true,
  seeds: () => ["v2", "sharded"].map((prefix) => ({ files: filesOf(prefix), entries: entriesOf(`${prefix}.index`) })),
  mutate({ files, entries }, choices) {
    if (choices.chance(0.15)) return mutateFile(files, choices);
    const mutateValue = (key, value) =>
      key === "" ? mutateMessage(BundleHeaderProtoSchema, value, choices) : mutateBundleEntry(value, files, choices);
    return { ...files, "model.index": mutateTable(entries, choices, mutateValue) };
  },
  read: (_, folder) => readEveryVariable(join(folder, "model")),
};

const STATE = `model_checkpoint_path: "model"
all_model_checkpoint_paths: "older"
all_model_checkpoint_paths: "model"
all_model_checkpoint_timestamps: 1700000000.25
last_preserved_timestamp: 1600000000.5
`;
const STATE_WORDS = [
  '"mod*"',
  '"m?del"',
  '"model.index"',
  '"model-?????-of-00002"',
  '"\\303\\251"',
  '"\\0"',
  '"."',
  "#",
  "{",
  "[",
];

export const checkpointState = {
  count: 300,
  onDisk: true,
  seeds: () =>
    [STATE, 'model_checkpoint_path: "C:\\\\runs\\\\model"\n'].map((text) => ({ text, files: filesOf("sharded") })),
  mutate: ({ text, files }, choices) => ({ ...textMutator("checkpoint", STATE_WORDS)(text, choices), ...files }),
  read: (_, folder) => readEveryVariable(folder),
};
