import type { Origin, Value } from "../../ir/graph.ts";
import { type Location, withoutFolders } from "../../ir/location.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { not } from "./probes.ts";

/** Replaces the braces in `text`, which a message would read as placeholders. */
export const escapeBraces = (text: string): string => text.replaceAll("{", "(").replaceAll("}", ")");

/** " at fit.ts:12", or nothing. */
export function atLocation(location: Location | undefined): string {
  const position = location?.position && withoutFolders(location.position);
  return position ? ` at ${escapeBraces(position.file)}:${position.line}` : "";
}

/** The message of a failure, put together from text and from values that exist only when the function runs. */
export class FailureMessage {
  readonly #values: Value[] = [];
  #text = "";

  #slot(value: Value): number {
    if (!this.#values.includes(value)) this.#values.push(value);
    return this.#values.indexOf(value);
  }

  /** The placeholders for `values`, as a list. */
  show(...values: Value[]): string {
    return values.map((value) => `{${this.#slot(value)}}`).join(", ");
  }

  /** Shows `text` only where the scalar `value` is `wanted`. */
  when(value: Value, wanted: number, text: string): string {
    return `{${this.#slot(value)}=${wanted}:${text}}`;
  }

  say(text: string): this {
    this.#text += text;
    return this;
  }

  /** Fails the call at `origin` if the scalar `failed` is set. */
  emit(b: Emitter, failed: Value, origin: Origin = b.origin): void {
    const outer = b.origin;
    b.origin = origin;
    b.emit("assert", [not(b, failed), ...this.#values], { message: this.#text });
    b.origin = outer;
  }
}
