// Generates formats/schemas/tensorflow/ from an installed TensorFlow: node scripts/tensorflow-schemas.js PYTHON
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const out = `${root}formats/schemas/tensorflow`;

const MODULES = [
  "tensorflow.core.protobuf.saved_model_pb2",
  "tensorflow.core.protobuf.tensor_bundle_pb2",
  "tensorflow.core.protobuf.trackable_object_graph_pb2",
  "tensorflow.core.util.saved_tensor_slice_pb2",
  "tensorflow.python.training.checkpoint_state_pb2",
];

// The wheel lacks some .proto files, but each _pb2 module holds its file compiled, and without comments.
const DESCRIPTORS = `
import ast, importlib.util, pathlib, re, sys
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
site = pathlib.Path(importlib.util.find_spec("tensorflow").origin).parent.parent
files = {}
def add(module):
    if module in files: return
    text = (site / (module.replace(".", "/") + ".py")).read_text()
    file = FileDescriptorProto.FromString(ast.literal_eval(re.search(r"AddSerializedFile\\((b'.*')\\)", text)[1]))
    for name in file.dependency: add(name.replace(".proto", "_pb2").replace("/", "."))
    files[module] = file
for module in sys.argv[1:]: add(module)
sys.stdout.buffer.write(FileDescriptorSet(file=files.values()).SerializeToString())
`;

const input = execFileSync(process.argv[2], ["-c", DESCRIPTORS, ...MODULES]);
const plugin = {
  local: "node_modules/.bin/protoc-gen-es",
  out: "formats/schemas",
  opt: "target=ts,import_extension=ts",
};
const template = JSON.stringify({ version: "v2", plugins: [plugin] });
rmSync(out, { recursive: true, force: true });
execFileSync("node_modules/.bin/buf", ["generate", "-", "--template", template, "--path", "tensorflow"], {
  cwd: root,
  input,
});

for (const name of readdirSync(out, { recursive: true }).filter((file) => file.endsWith(".ts"))) {
  const text = readFileSync(`${out}/${name}`, "utf8");
  writeFileSync(`${out}/${name}`, text.replace(/^ *\/\*\*\n[\s\S]*?\*\/\n/gm, "").replace(/\n\n(?= )/g, "\n"));
}
