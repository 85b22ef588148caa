import { zipSync } from "fflate";
import { np } from "tracefuse";
import { readNpy, readNpz, readSafetensors, writeNpy, writeNpz, writeSafetensors } from "tracefuse/io";
import { DTYPE_NAMES } from "../../../dist/compiler/ir/dtype.js";
import { npyBytes } from "../../../test/support/npy.js";
import { fixture } from "../fixtures.js";
import { mutateBytes } from "../mutate/bytes.js";
import { mutateText } from "../mutate/text.js";
import { assertThat, checkLength, mustWork } from "../oracle.js";

const SHAPES = [[], [5], [2, 3], [0, 2], [2, 1, 2]];
const NPY_WORDS = [
  "True",
  "False",
  "None",
  ..."<f8 >f4 =i2 |b1 <u8 >c8 <c16 |O <U3 |V2 <f2 <M8".split(" ").map((d) => `'${d}'`),
];
const SAFETENSORS_WORDS = "F64 BF16 F8_E4M3 U64 BOOL C64 __metadata__".split(" ").map((word) => `"${word}"`);

function tensorsOf(dtypes) {
  const counting = (shape) => np.arange(shape.reduce((a, b) => a * b, 1)).reshape(shape);
  return dtypes.flatMap((dtype) => SHAPES.map((shape) => counting(shape).astype(dtype)));
}

function treesOf(dtypes) {
  const all = tensorsOf(dtypes);
  return all.map((x, i) => ({ x, layers: [all[(7 * i + 1) % all.length], { é: all[(3 * i + 2) % all.length] }] }));
}

const NPY_DTYPES = DTYPE_NAMES.filter((dtype) => dtype !== "bfloat16");

function contentsOf(tensor) {
  const { dtype, shape } = tensor;
  checkLength({ dtype, shape, data: tensor.data() });
  return `${dtype}[${shape}] ${tensor.data()}`;
}

/** A `read` that also writes what it has read, and reads that again. */
const roundTrip = (file, read, write, describe) => (input) => {
  const value = read(input[file]);
  const again = mustWork("A round trip", () => read(write(value)));
  assertThat(describe(value) === describe(again), "A round trip changed the tensors.");
};

const describeAll = (tensors) =>
  Object.entries(tensors)
    .map(([name, tensor]) => `${name}: ${contentsOf(tensor)}`)
    .sort()
    .join("\n");

/** Changes a header of text that follows its own length, which is `width` bytes at `at`, and makes the length fit. */
function mutateHeader(bytes, at, width, words, choices) {
  if (choices.chance(0.3)) return mutateBytes(bytes, choices);
  const file = Buffer.from(bytes);
  const end = at + width + file.readUInt16LE(at);
  const header = Buffer.from(mutateText(file.toString("utf8", at + width, end), choices, words));
  const length = Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer, 0, width);
  return Buffer.concat([file.subarray(0, at), length, header, file.subarray(end)]);
}

const mutateNpy = (bytes, choices) => mutateHeader(bytes, 8, 2, NPY_WORDS, choices);

export const npy = {
  count: 1500,
  seeds: () => [...tensorsOf(NPY_DTYPES).map(writeNpy), npyBytes(">i2", [2, 3], new Int16Array(6), { fortran: true })],
  mutate: (bytes, choices) => ({ "x.npy": mutateNpy(bytes, choices) }),
  read: roundTrip("x.npy", readNpy, writeNpy, contentsOf),
};

/** Changes the bytes that follow the signature of one of an archive's records. */
function mutateRecord(bytes, choices) {
  const { index } = choices.pick([...Buffer.from(bytes).toString("latin1").matchAll(/PK/g)]);
  return Buffer.concat([
    bytes.subarray(0, index),
    mutateBytes(bytes.subarray(index, index + 64), choices),
    bytes.subarray(index + 64),
  ]);
}

export const npz = {
  count: 800,
  seeds: () => treesOf(NPY_DTYPES),
  mutate(tree, choices) {
    const compressed = choices.chance(0.5);
    if (choices.chance(0.3)) {
      const name = choices.pick(["x.npy", "x", "a/b.npy", "__proto__.npy", ".npy", "y.npy.npy", "y..0.npy"]);
      const members = { [name]: mutateNpy(writeNpy(tree.x), choices), "y.npy": writeNpy(tree.x) };
      return { "x.npz": zipSync(members, { level: compressed ? 6 : 0, mtime: "2000-01-01T00:00:00" }) };
    }
    const archive = choices.chance(0.2) ? fixture("fixtures/arrays/zip64.npz") : writeNpz(tree, { compressed });
    return { "x.npz": choices.pick([mutateBytes, mutateRecord])(archive, choices) };
  },
  read: roundTrip("x.npz", readNpz, writeNpz, describeAll),
};

export const mutateSafetensors = (bytes, choices) => mutateHeader(bytes, 0, 8, SAFETENSORS_WORDS, choices);

export const safetensors = {
  count: 1500,
  seeds: () => treesOf(DTYPE_NAMES).map(writeSafetensors),
  mutate: (bytes, choices) => ({ "x.safetensors": mutateSafetensors(bytes, choices) }),
  read: roundTrip("x.safetensors", readSafetensors, writeSafetensors, describeAll),
};
