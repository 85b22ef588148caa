import { closestName } from "../../library/core/nearest.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import type { ArrayFile } from "../arrays/array-file.ts";
import { openValue } from "../arrays/open.ts";
import { listChoices } from "../display/text.ts";
import type { ModelFlags } from "../flags/model.ts";
import type { DeclaredType } from "../model/declaration.ts";
import { refuse } from "../report.ts";
import { Constant } from "./constant.ts";
import { ConstantReader } from "./reader.ts";

interface ConstantBinding {
  readonly flag: string;
  readonly text: string;
  /** The error from opening `text` is kept for later: it is no error if the parameter turns out to be a string. */
  readonly arrays: ArrayFile | TracefuseError;
}

const STRING_TYPE = /^(?:string|"[^"]*"(?: \| "[^"]*")*)$/;

/** The parameters that `--weights` and `--const` fix, by dotted path. */
export class ConstantBindings {
  readonly #bindings = new Map<string, ConstantBinding>();
  /** Every path that `fix` was called with. */
  readonly #visited = new Set<string>();

  static async open(flags: ModelFlags): Promise<ConstantBindings> {
    const opened = new ConstantBindings();
    for (const flag of ["weights", "const"] as const) {
      for (const [path, text] of flags[flag] ?? []) {
        const clash = opened.paths.find((other) => `${path}.`.startsWith(`${other}.`) || other.startsWith(`${path}.`));
        if (clash !== undefined) refuse("usage", `--${flag} ${path} overlaps ${clash}, which is already fixed.`);
        const arrays = await openValue(text).catch((error) => {
          if (flag === "const" && error instanceof TracefuseError) return error;
          throw error;
        });
        opened.#bindings.set(path, { flag: `--${flag}`, text, arrays });
      }
    }
    return opened;
  }

  get paths(): string[] {
    return [...this.#bindings.keys()];
  }

  /** The constant for the parameter at `path`, if a flag fixes it. `type` is what the model says of it. */
  fix(path: string, type: DeclaredType): Constant | undefined {
    this.#visited.add(path);
    const binding = this.#bindings.get(path);
    if (!binding) return undefined;
    const { flag, text, arrays } = binding;
    if (flag === "--const" && STRING_TYPE.test(type.text)) {
      if (type.text === "string" || type.text.split(" | ").includes(`"${text}"`)) return new Constant(text, []);
      refuse("usage", `The parameter ${path} must be ${type.text}, but --const gives "${text}".`);
    }
    if (arrays instanceof TracefuseError) throw arrays;
    return new ConstantReader(arrays, path).constant(type);
  }

  /** Throws if a flag names a parameter that `fix` was never asked about. */
  checkUsed(file: string): void {
    const known = [...this.#visited];
    for (const [path, { flag }] of this.#bindings) {
      if (this.#visited.has(path)) continue;
      const hint =
        known.length > 1 ? `The nearest is "${closestName(path, known)}".` : listChoices("parameters", known);
      refuse("usage", `${flag} names "${path}", which is no parameter of ${file}. ${hint}`);
    }
  }
}
