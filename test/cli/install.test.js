import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Project, ts } from "ts-morph";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { execute } from "../support/cli.js";

// The package as a new user meets it: in an empty folder outside the checkout.

const root = fileURLToPath(new URL("../..", import.meta.url));
const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const TSC = join(root, "node_modules/typescript/bin/tsc");
const QUIETLY = ["--prefer-offline", "--no-audit", "--no-fund"];
const INSTALL_MILLISECONDS = 600_000;

const scratch = mkdtempSync(join(tmpdir(), "tracefuse-install-"));
afterAll(() => rmSync(scratch, { recursive: true }));

/** Runs a program that must succeed, and gives its stdout. */
async function run(folder, program, ...args) {
  const { status, stdout, stderr } = await execute(folder, program, args);
  expect(status, stdout + stderr).toBe(0);
  return stdout;
}

const node = (folder, ...args) => run(folder, process.execPath, ...args);

function write(folder, files) {
  mkdirSync(folder, { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return folder;
}

/** The README's opening example: a program, a model, the commands for it, and a program that loads the artefact. */
const example = (() => {
  const [opening] = readFileSync(join(root, "README.md"), "utf8").split(/^## Figures/m);
  const blocks = (language) =>
    [...opening.matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "gms"))].map(([, code]) => code);
  const model = blocks("ts").find((code) => /^\/\/ \w+\.ts\n/.test(code));
  const modelFile = /\w+\.ts/.exec(model)[0];
  const lines = blocks("sh").flatMap((code) => code.split("\n"));
  const shownCommands = [...opening.matchAll(/^\$ (.*)/gm)].map(([, line]) => line);
  return {
    modelFile,
    model,
    commands: [...shownCommands, ...lines].filter(
      (line) => line.startsWith("npx tracefuse ") && line.includes(modelFile),
    ),
    programs: blocks("ts").filter((code) => code !== model),
  };
})();

/** What the comments after its calls of `console.log` say that `code` prints. */
const promised = (code) => [...code.matchAll(/console\.log\(.*; \/\/ (.*)/g)].map(([, line]) => `${line}\n`).join("");

const OPTIONS = { strict: true, target: "es2022", lib: ["es2022"], types: [], skipLibCheck: false };

/** Follows the README in `folder`, whose programs get the file name ending `ending`. */
async function followReadme(folder, ending) {
  expect([example.commands.length, example.programs.length].every((count) => count >= 2)).toBe(true);
  const programs = example.programs.map((code, i) => [`program${i}${ending}`, code]);
  const files = { [example.modelFile]: example.model, ...Object.fromEntries(programs) };
  const compilerOptions = { ...OPTIONS, module: "nodenext", lib: ["es2022", "dom"] };
  write(folder, { ...files, "tsconfig.json": JSON.stringify({ compilerOptions, files: Object.keys(files) }) });
  for (const line of example.commands) await run(folder, "sh", "-c", line.replace("npx", "npx --no-install"));
  await node(folder, TSC);
  for (const [name, code] of programs) expect(await node(folder, name.replace(/ts$/, "js"))).toBe(promised(code));
}

describe("the tarball", () => {
  const project = join(scratch, "from tarball");
  const installed = join(project, "node_modules/tracefuse");
  let tarball;

  beforeAll(async () => {
    // `prepare` would empty the dist/ that other suites are running, so what is packed is a copy without it.
    const source = join(scratch, "source");
    const present = readdirSync(root).filter(
      (name) => !["node_modules", ".git", "bench", "test", "zoo", "build"].includes(name),
    );
    for (const name of present) cpSync(join(root, name), join(source, name), { recursive: true });
    write(source, { "package.json": JSON.stringify({ ...manifest, scripts: {} }) });
    tarball = join(source, (await run(source, "npm", "pack", "--silent")).trim());
    write(project, { "package.json": '{ "type": "module" }' });
    await run(project, "npm", "install", ...QUIETLY, tarball);
  }, INSTALL_MILLISECONDS);

  test("the README's example type-checks, compiles and runs", () => followReadme(project, ".ts"), INSTALL_MILLISECONDS);

  test("holds only the code that runs and its types, and everything that those import", () => {
    const files = readdirSync(installed, { recursive: true }).filter((file) => /\.|LICENSE/.test(file));
    const code = /^dist\/(?:runtime|compiler|library|formats|cli|vite|ort)\/.*\.(?:c?js|d\.c?ts)$/;
    expect(files.filter((file) => !code.test(file)).sort()).toEqual([
      "LICENSE",
      "README.md",
      "dist/compiler/codegen-wasm/binaryen/LICENSE",
      "package.json",
    ]);
    const packages = new Set();
    for (const file of files.filter((name) => name.endsWith(".js"))) {
      for (const { fileName } of ts.preProcessFile(readFileSync(join(installed, file), "utf8")).importedFiles) {
        if (fileName.startsWith(".")) expect(existsSync(join(installed, file, "..", fileName)), fileName).toBe(true);
        else if (!fileName.startsWith("node:")) packages.add(/^(?:@[^/]+\/)?[^/]+/.exec(fileName)[0]);
      }
    }
    expect([...packages].sort()).toEqual(Object.keys(manifest.dependencies).sort());
    expect(readdirSync(join(project, "node_modules"))).not.toContain("vite");
  });

  const entries = Object.keys(manifest.exports)
    .filter((path) => !path.endsWith(".json"))
    .map((path) => `tracefuse${path.slice(1)}`);

  test("every entry can be imported", async () => {
    const script = `for (const entry of ${JSON.stringify(entries)}) console.log(Object.keys(await import(entry)).length > 0);`;
    expect(await node(project, "--input-type=module", "-e", script)).toBe("true\n".repeat(entries.length));
  });

  test("require says what to do instead", async () => {
    const script =
      'try { require("tracefuse"); } catch (error) { console.log(error.name, error.code, error.message); }';
    expect(await node(project, "--input-type=commonjs", "-e", script)).toMatch(
      /^TracefuseError load-failed .*"type": "module"/,
    );
  });

  // The plugin's types need Vite's, which this project lacks. ONNX Runtime's own types need the DOM's.
  const isTypable = (entry, lib) => !entry.endsWith("vite") && (!entry.endsWith("ort") || lib.includes("dom"));
  const usesWith = (
    lib,
  ) => `${entries.flatMap((entry, i) => (!isTypable(entry, lib) ? [] : `export * as entry${i} from "${entry}";`)).join("\n")}
    import { np } from "tracefuse";
    // @ts-expect-error
    np.ones([2]).matmul();`;

  test.each([
    ["nodenext", "nodenext", ["es2022"]],
    ["esnext", "bundler", ["es2022", "dom"]],
  ])("the types stand alone, in TypeScript 6 and 7, with %s, %s and %j", async (module, moduleResolution, lib) => {
    const config = { compilerOptions: { ...OPTIONS, module, moduleResolution, lib, noEmit: true }, files: ["uses.ts"] };
    write(project, { "uses.ts": usesWith(lib), "uses.json": JSON.stringify(config) });
    await node(project, TSC, "-p", "uses.json");

    const program = new Project({ tsConfigFilePath: join(project, "uses.json") }).getProgram().compilerObject;
    const faults = program
      .getSourceFiles()
      .filter((file) => !/\/lib\.[\w.]+\.d\.ts$/.test(file.fileName))
      .flatMap((file) => program.getSemanticDiagnostics(file));
    expect(
      faults.map(({ file, messageText }) => `${file.fileName}: ${ts.flattenDiagnosticMessageText(messageText)}`),
    ).toEqual([]);
  });

  test(
    "installed globally, it compiles a model in a folder that has no packages",
    async () => {
      const prefix = join(scratch, "global");
      await run(scratch, "npm", "install", "--global", "--prefix", prefix, ...QUIETLY, tarball);
      const folder = write(join(scratch, "bare"), { [example.modelFile]: example.model });
      const command = join(prefix, "bin/tracefuse");
      expect(await run(folder, command, "--version")).toBe(`${manifest.version}\n`);
      await run(folder, command, "compile", example.modelFile, "--out", "out");
      expect(readdirSync(join(folder, "out"))).toContain(example.modelFile.replace(/ts$/, "wasm"));
    },
    INSTALL_MILLISECONDS,
  );
});

test(
  "from a git URL, in a project that is not of the type module, the README's example type-checks, compiles and runs",
  async () => {
    // npm clones a commit, so the working tree is committed to a repository of its own.
    const repository = join(scratch, "repository");
    const listed = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], { cwd: root });
    for (const file of `${listed}`
      .split("\0")
      .filter((name) => name && name !== "node_modules" && existsSync(join(root, name)))) {
      cpSync(join(root, file), join(repository, file));
    }
    const author = "-c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false";
    await run(repository, "sh", "-c", `git init -q && git add -A && git ${author} commit -q -m snapshot`);

    const project = write(join(scratch, "from git"), { "package.json": "{}" });
    await run(project, "npm", "install", ...QUIETLY, `git+file://${repository}`);
    await followReadme(project, ".mts");
  },
  INSTALL_MILLISECONDS,
);
