// docs/reference/api-report.txt: all that users may rely on, one fact to a line.
import { defineCommands } from "../../dist/cli/program.js";
import { passCatalog } from "../../dist/compiler/passes/catalog.js";
import { compile, np, spec } from "../../dist/library/index.js";
import { checker, ENTRIES, isNamespace, named } from "./exports.js";
import { TypeWriter } from "./types.js";

const exportsOf = (members, prefix = "") =>
  named(members).flatMap(([name, symbol]) =>
    isNamespace([name, symbol])
      ? exportsOf(checker.getExportsOfModule(symbol), `${prefix}${name}.`)
      : [[prefix + name, symbol]],
  );

function entryPoints() {
  const entries = ENTRIES.map(({ name, members }) => [name, exportsOf(members)]);
  // A symbol that is exported twice is listed under its first name.
  const all = entries.flatMap(([, exports]) => exports).reverse();
  const writer = new TypeWriter(checker, new Map(all.map(([name, symbol]) => [symbol, name])));
  return entries.map(([title, exports]) => [title, exports.flatMap(([name, symbol]) => writer.entries(name, symbol))]);
}

const passes = () =>
  passCatalog()
    .flatMap(({ pass, aliases }) => [pass.name, ...aliases.map((alias) => `${alias}, for ${pass.name}`)])
    .sort();

function commands(command, prefix = "") {
  const name = prefix + command.name();
  const places = command.registeredArguments.map((each) => (each.required ? ` <${each.name()}>` : ` [${each.name()}]`));
  const flags = command.options.flatMap(({ flags, mandatory, argChoices }) => [
    `${name} ${flags}${mandatory ? " (required)" : ""}`,
    ...(argChoices ?? []).map((choice) => `${name} ${flags.replace(/<.*>/, choice)}`),
  ]);
  const below = command.commands.toSorted((a, b) => (a.name() < b.name() ? -1 : 1));
  return [name + places.join(""), ...flags.sort(), ...below.flatMap((each) => commands(each, `${name} `))];
}

/** The files and declarations of an artefact that has weights, nested arguments, a number, a named size and state. */
async function artefact(options) {
  const weights = np.arange(4096).reshape(64, 64).astype("float32");
  const step = ({ x, state }, rate) => ({ y: x.matmul(weights).mul(rate), state: state.add(1), ids: [x.argmax(1)] });
  const args = [{ x: spec("float32", ["batch", 64]), state: spec("int32", []) }, 0.5];
  const { files } = await compile(step, args, { name: "model", carry: { state: "arg0.state" }, ...options });
  const declarations = files["model.d.ts"].replace(/\/\*.*?\*\//gs, "").split("\n");
  return [...Object.keys(files).sort(), ...declarations.filter((line) => line.trim())];
}

const sections = [
  ...entryPoints(),
  ["passes and patterns", passes()],
  ["command line", commands(defineCommands().program)],
  ["artefact", await artefact({})],
  ["artefact with threads", await artefact({ threads: 2 })],
  ["artefact for WebGPU", await artefact({ target: "webgpu" })],
];

export const report = `${[
  "The public API of tracefuse, as `npm run docs` writes it. A line that is removed or changed breaks users.",
  ...sections.map(([title, lines]) => [`# ${title}`, ...lines].join("\n")),
].join("\n\n")}\n`;
