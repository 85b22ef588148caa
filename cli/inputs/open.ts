import type { Graph } from "../../compiler/ir/graph.ts";
import { inputNames, signatureOf } from "../../compiler/ir/signature.ts";
import type { ArrayFile, InputArray, TensorInfo } from "../arrays/array-file.ts";
import { dottedPath, findName, nameFor, namesByPath, suggestion } from "../arrays/names.ts";
import { openValue } from "../arrays/open.ts";
import { listChoices } from "../display/text.ts";
import { INPUT_FORMS, type InputFlags } from "../flags/parsers.ts";
import type { InputType } from "../model/declaration.ts";
import { note, refuse } from "../report.ts";
import { defaultTypeFor, fitInput } from "./convert.ts";

/** One `--input`. If it has no `name`, each tensor fills the input of the same name. */
interface Source {
  readonly name?: string;
  readonly arrays: ArrayFile;
}

export interface GivenInputs {
  /** The types that the inputs give to parameters that have none, by dotted path. */
  readonly examples: ReadonlyMap<string, InputType>;
  /** Reads those inputs of `graph` that were given. */
  readFor(graph: Graph): Map<string, InputArray>;
}

const covers = ({ name }: Source, input: string): boolean =>
  name === undefined || input === name || input.startsWith(`${name}.`);

/** The keys of the tensors in `source`, by the dotted path of the input that each would fill. */
function offered({ name, arrays }: Source): Map<string, string> {
  if (name === undefined) return namesByPath(arrays);
  const own = nameFor(arrays, name);
  const offers = new Map(own === undefined ? [] : [[dottedPath(name), own]]);
  if (arrays.lone !== undefined) return offers;
  const prefix = `${dottedPath(name)}.`;
  const paths = [...namesByPath(arrays)];
  const named = paths.filter(([path]) => path.startsWith(prefix));
  for (const [path, key] of named.length > 0 ? named : paths) offers.set(named.length > 0 ? path : prefix + path, key);
  return offers;
}

function exampleOf({ format, entries }: ArrayFile, key: string): InputType {
  const type = entries.get(key) as TensorInfo;
  return format === "value" && type.dtype === "float64" ? "number" : defaultTypeFor(type);
}

function readFor(graph: Graph, sources: readonly Source[]): Map<string, InputArray> {
  const names = inputNames(signatureOf(graph));
  const given = new Map<string, InputArray>();
  for (const source of sources) {
    const { name, arrays } = source;
    const offers = offered(source);
    const covered = names.filter((input) => covers(source, input) && (arrays.lone === undefined || input === name));
    if (name !== undefined && covered.length === 0) {
      refuse("usage", `${graph.name} has no input "${name}". ${listChoices("inputs", names)}`);
    }
    const found = covered.filter((input) => offers.has(dottedPath(input)));
    if (found.length === 0 && covered.length > 0) {
      const pick = `Choose one with --input ${covered[0]}=${arrays.file}:KEY.`;
      refuse("usage", `${arrays.file} has no tensor "${covered[0]}". ${suggestion(covered[0], arrays)} ${pick}`);
    }
    for (const input of found.filter((input) => !given.has(input))) {
      const key = (name === undefined ? findName(arrays, input) : offers.get(dottedPath(input))) as string;
      given.set(input, fitInput(arrays.read(key), graph.parameters[names.indexOf(input)].type.shape));
    }
    const used = new Set(found.map(dottedPath));
    const unused = name === undefined ? [...offers].filter(([path]) => !used.has(path)).map(([, key]) => key) : [];
    if (unused.length > 0) note(`note: ${graph.name} has no input for ${unused.join(", ")} of ${arrays.file}.`);
  }
  return given;
}

/** Opens the files of `--input`. Where two give the same input, a longer name wins, and then a later file. */
export async function openInputs(flags: InputFlags | undefined): Promise<GivenInputs> {
  const sources: Source[] = [];
  for (const [name, text] of flags?.named ?? []) {
    sources.push({ name, arrays: await openValue(text) });
  }
  for (const text of flags?.files.toReversed() ?? []) {
    const arrays = /\.(?:npy|csv)$/i.test(text) ? undefined : await openValue(text);
    if (!arrays || arrays.lone !== undefined)
      refuse("usage", `--input ${text} does not name its input. Write ${INPUT_FORMS}.`);
    sources.push({ arrays });
  }
  const examples = new Map<string, InputType>();
  for (const source of sources) {
    for (const [path, key] of offered(source))
      if (!examples.has(path)) examples.set(path, exampleOf(source.arrays, key));
  }
  // The name of an imported model's input may hold slashes.
  for (const name of sources.flatMap(({ name, arrays }) => name ?? [...arrays.entries.keys()])) {
    const example = examples.get(dottedPath(name));
    if (example) examples.set(name, example);
  }
  const byDepth = sources.toSorted((a, b) => (b.name?.length ?? 0) - (a.name?.length ?? 0));
  return { examples, readFor: (graph) => readFor(graph, byDepth) };
}
