import { readBytes } from "../../formats/bytes/disk.ts";
import { refuse } from "../report.ts";

/** The UTF-8 text in `file`, without its byte-order mark. */
export function readText(file: string): string {
  const text = new TextDecoder().decode(readBytes(file));
  if (text.includes("\0")) refuse("invalid-file", `${file} is not UTF-8 text. If it is UTF-16, save it as UTF-8.`);
  return text;
}
