// Generates formats/schemas/onnx/ from the onnx.proto of an installed onnx package: node scripts/onnx-schema.js PYTHON
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const out = `${root}formats/schemas/onnx`;

const LOCATE = "import importlib.util as u, os; print(os.path.dirname(u.find_spec('onnx').origin), end='')";
const proto = `${execFileSync(process.argv[2], ["-c", LOCATE])}/onnx.proto`;
const plugin = { local: `${root}node_modules/.bin/protoc-gen-es`, out, opt: "target=ts,import_extension=ts" };
const template = JSON.stringify({ version: "v2", plugins: [plugin] });
const input = execFileSync(`${root}node_modules/.bin/buf`, ["build", proto, "--exclude-source-info", "-o", "-"]);
execFileSync(`${root}node_modules/.bin/buf`, ["generate", "-", "--template", template], { input });

const text = readFileSync(`${out}/onnx_pb.ts`, "utf8");
writeFileSync(`${out}/onnx_pb.ts`, text.replace(/^ *\/\*\*\n[\s\S]*?\*\/\n/gm, "").replace(/\n\n(?= )/g, "\n"));
