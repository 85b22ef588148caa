import type { DType } from "../../compiler/ir/dtype.ts";
import type { Scalar } from "../../compiler/ir/elements.ts";
import type { FileArray } from "../../formats/bytes/elements.ts";
import type { TypedArray } from "../../runtime/arrays.ts";
import { formatElement } from "../../runtime/format.ts";
import type { ArrayFile } from "../arrays/array-file.ts";
import { findName, refuseName } from "../arrays/names.ts";
import { formatJsonValue, formatReadably } from "../display/results.ts";
import { escapeControls, formatCount } from "../display/text.ts";
import { noteRemarks } from "../inputs/convert.ts";
import { summarizeTensor } from "./listing.ts";

const SHOWN = { strings: 20, characters: 200 };

/** The range leaves NaNs out. For complex numbers it is that of their magnitudes. */
function summarise({ dtype, data }: FileArray) {
  let min: Scalar | undefined;
  let max: Scalar | undefined;
  let nans = 0;
  let infinities = 0;
  const step = dtype === "complex64" ? 2 : 1;
  for (let i = 0; i < data.length; i += step) {
    const value = step === 1 ? data[i] : Math.fround(Math.hypot(Number(data[i]), Number(data[i + 1])));
    if (Number.isNaN(data[i]) || Number.isNaN(data[i + step - 1])) {
      nans++;
      continue;
    }
    if (typeof value === "number" && !Number.isFinite(value)) infinities++;
    if (min === undefined || value < min) min = value;
    if (max === undefined || value > max) max = value;
  }
  return { range: min === undefined || max === undefined ? undefined : [min, max], nans, infinities };
}

function showStrings(name: string, shape: readonly number[], strings: readonly Uint8Array[], json: boolean): string {
  const decode = (bytes: Uint8Array): string | { hex: string } => {
    const text = Buffer.from(bytes).toString();
    return Buffer.from(text).equals(bytes) ? text : { hex: Buffer.from(bytes).toString("hex") };
  };
  if (json) return JSON.stringify({ ...summarizeTensor(name, { dtype: "string", shape }), data: strings.map(decode) });
  const shorten = (line: string): string =>
    line.length > SHOWN.characters ? `${line.slice(0, SHOWN.characters)}…` : line;
  const lines = strings.slice(0, SHOWN.strings).map((bytes) => shorten(JSON.stringify(decode(bytes))));
  const rest = strings.length > lines.length ? ["..."] : [];
  return [`${name}: string[${shape.join(", ")}]`, ...lines, ...rest].map(escapeControls).join("\n");
}

/** The values of one tensor, their range, and how many are NaN or infinite. */
export function showTensor(arrays: ArrayFile, wanted: string, json: boolean): string {
  const name = findName(arrays, wanted) ?? arrays.lone ?? refuseName(wanted, arrays);
  const listed = arrays.entries.get(name);
  if (listed?.dtype === "string" && arrays.strings) return showStrings(name, listed.shape, arrays.strings(name), json);
  const array = arrays.read(name);
  noteRemarks(array);
  const { range, nans, infinities } = summarise(array);
  // Both print as whole numbers.
  const dtype: DType = array.dtype === "uint64" ? "int64" : array.dtype;
  const data = array.data as TypedArray;
  const summary = summarizeTensor(name, array);
  if (json) {
    const [min, max] = range?.map((value) => formatJsonValue(value as number, dtype)) ?? ["null", "null"];
    const values = Array.from(data, (value) => formatJsonValue(value, dtype));
    return `${JSON.stringify({ ...summary, nans, infinities }).slice(0, -1)},"min":${min},"max":${max},"data":[${values}]}`;
  }
  const [min, max] = range?.map((value) => formatElement(value as number, dtype)) ?? [];
  const extent = range ? [`${dtype === "complex64" ? "magnitudes: " : ""}min ${min}, max ${max}`] : [];
  const counts = [formatCount(summary.size, "value"), ...extent, formatCount(nans, "NaN"), `${infinities} infinite`];
  return `${formatReadably({ name: escapeControls(name), dtype: array.dtype as DType, shape: array.shape, data })}\n${counts.join(", ")}`;
}
