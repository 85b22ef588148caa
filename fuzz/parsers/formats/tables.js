import { join } from "node:path";
import { openArrays } from "../../../dist/cli/arrays/open.js";
import { convertInput } from "../../../dist/cli/inputs/convert.js";
import { textMutator } from "../mutate/text.js";
import { checkLength, unlessRefused } from "../oracle.js";

// The inputs that the command line takes as text.

const readEveryArray = (file) => async (_, folder) => {
  const arrays = await openArrays(join(folder, file));
  for (const key of arrays.entries.keys()) {
    const array = arrays.read(key);
    for (const reading of array.readings ?? [array]) checkLength(reading);
    for (const dtype of ["float32", "int64", "uint8", "bool"])
      await unlessRefused(() => convertInput("x", array, dtype));
  }
};

export const csv = {
  count: 600,
  onDisk: true,
  seeds: () => [
    "1,2,3\n4,5,6\n",
    "a,b\n1.5,-2e3\nNaN,inf\n",
    "Prices\n\nx;y\n1,5;2.000,25\n3;4\n",
    ',0,1\n0,0.5,1.5\n1,"1,000.5",2\n',
    "# saved by numpy\n1.0e+00  2.0e+00\n3.0e+00  4.0e+00\n",
    "sep=|\r\n|a|b\r\nr|true|false\r\n",
    "x\n1,5\n2\n",
    "\t1\t9007199254740993\n\t2\t3\n",
  ],
  mutate: textMutator("x.csv", [",", ";", "\t", '"', "\n", " ", "# ", "−", "'", "N/A", "sep=", '""']),
  read: readEveryArray("x.csv"),
};

export const json = {
  count: 600,
  onDisk: true,
  seeds: () => [
    "[[1, 2.5], [NaN, -Infinity]]",
    '{"dtype": "int64", "shape": [2, 1], "data": [9007199254740993, "2"]}',
    '{"dtype": "complex64", "shape": [], "data": [1, 2]}',
    '{\n"title": "a",\n"layers": [{"w": [[1], [2]], "b": 0}],\n"on": [true, false],\n"none": null\n}',
    '{"y": {"dtype": "float32", "shape": [0, 3], "data": []}}',
  ],
  mutate: textMutator("x.json", ["[]", "{}", "null", '"bool"', '"bfloat16"', '"uint8"', '"data"', '"shape"']),
  read: readEveryArray("x.json"),
};
