import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { parseTar } from "nanotar";
import { loadOnnx } from "tracefuse/onnx";
import { runThroughOrt } from "../ort.js";
import { referencePath } from "../shared.js";
import { readTensorProto } from "../tensor-proto.js";
import { compare, tensorOf } from "../tensors.js";

const path = referencePath("onnx-node.tar.gz");

const BEYOND_SCOPE = /float8|float4|int[24]\b|uint64|string|sequences|optionals|random|training|ImageDecoder/;

const FRACTIONAL_LENGTH =
  "align_corners divides by the length of the result less 1, but this uses the unrounded length * scale.";

const WRAPPED = "A result beyond the range of int8 saturates, but this wraps it around.";

const CAP_AFTER_MASK = "The softcap comes before the mask is added, but this applies it afterwards.";

const MODE_1_WITH_MASK =
  "A qk_matmul_output_mode of 1 gives the scores before the mask is added, but this has the mask.";

/** In these, tracefuse follows the text of the specification. Those of Attention predate its errata of ONNX 1.23. */
const DISPUTED = {
  test_attention_3d_with_past_and_present_qk_matmul_bias: MODE_1_WITH_MASK,
  test_attention_3d_with_past_and_present_qk_matmul_softcap: CAP_AFTER_MASK,
  test_attention_4d_with_past_and_present_qk_matmul_bias: MODE_1_WITH_MASK,
  test_attention_4d_with_past_and_present_qk_matmul_bias_3d_mask: MODE_1_WITH_MASK,
  test_attention_4d_with_past_and_present_qk_matmul_bias_3d_mask_causal: MODE_1_WITH_MASK,
  test_attention_4d_with_past_and_present_qk_matmul_bias_4d_mask: MODE_1_WITH_MASK,
  test_attention_4d_with_past_and_present_qk_matmul_bias_4d_mask_causal: MODE_1_WITH_MASK,
  test_attention_4d_with_qk_matmul_bias: MODE_1_WITH_MASK,
  test_attention_4d_with_qk_matmul_softcap: CAP_AFTER_MASK,
  test_maxunpool_export_with_output_shape:
    "The indices count in the pool's input, of output_shape, but this counts them in a smaller shape and then pads.",
  test_qlinearmatmul_2D_int8_float16: WRAPPED,
  test_qlinearmatmul_2D_int8_float32: WRAPPED,
  test_qlinearmatmul_3D_int8_float16: WRAPPED,
  test_qlinearmatmul_3D_int8_float32: WRAPPED,
  test_resize_downsample_scales_cubic_align_corners: FRACTIONAL_LENGTH,
  test_resize_downsample_scales_linear_align_corners: FRACTIONAL_LENGTH,
};

/** Inputs that decide a shape through an If or a Loop, which onnx-node-index.tsv does not list. */
const THROUGH_CONTROL_FLOW = [
  [/^test_affine_grid_.*_expanded$/, "size"],
  [/^test_loop11$/, "trip_count,cond"],
  [/^test_range_.*_expanded$/, "start,limit,delta"],
];

/** ONNX names no generator, and the cases of Bernoulli record one draw of NumPy's. Only the dtype and shape are checked. */
const ANY_DRAW = { rtol: 0, atol: 1 };

function toleranceOf({ dtype, data }) {
  if (!/float|complex/.test(dtype)) return { rtol: 0, atol: 0 };
  const largest = data.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 1);
  return dtype.endsWith("16") ? { rtol: 1e-2, atol: 1e-2 * largest } : { rtol: 1e-3, atol: 1e-5 * largest };
}

function readTensors(files, name, kind) {
  const tensors = [];
  const next = () => files.get(`node/${name}/test_data_set_0/${kind}_${tensors.length}.pb`);
  while (next()) tensors.push(readTensorProto(next()));
  return tensors;
}

/** A case whose shapes depend on data runs eagerly on WebGPU, which refuses to compile it. */
function compiledIfAble(f, prepare, inputs) {
  try {
    return prepare(f)(inputs);
  } catch (error) {
    if (error.code !== "traced-value" || !error.message.includes("not on WebGPU")) throw error;
    return f(inputs);
  }
}

/** The inputs that decide a shape are closed over, and the others are traced. */
async function check(files, { name, flags, shapeInputs }, prepare) {
  const model = loadOnnx(files.get(`node/${name}/model.onnx`));
  const inputs = readTensors(files, name, "input");
  const expected = readTensors(files, name, "output");
  if (inputs.length !== model.inputs.length || expected.length !== model.outputs.length) {
    throw new Error(`The model should have ${inputs.length} inputs and ${expected.length} outputs.`);
  }
  const fixed = {};
  const traced = {};
  for (const [i, port] of model.inputs.entries()) {
    (shapeInputs.includes(port.name) ? fixed : traced)[port.name] = tensorOf(inputs[i]);
  }
  if (name.startsWith("test_bernoulli")) fixed.random_seed = 1;
  const f = (given) => model.call({ ...fixed, ...given });
  const outputs = flags.includes("data-dependent-shape") ? compiledIfAble(f, prepare, traced) : prepare(f)(traced);
  await compareOutputs(
    name,
    model.outputs.map((port) => [port.name, outputs[port.name]]),
    expected,
  );
}

/** `outputs` are pairs of a name and a tensor, in the model's order. */
async function compareOutputs(name, outputs, expected) {
  for (const [i, recorded] of expected.entries()) {
    const [output, tensor] = outputs[i];
    const tolerance = name.startsWith("test_bernoulli") ? ANY_DRAW : toleranceOf(recorded);
    await compare(tensor, recorded, tolerance, `output "${output}"`);
  }
}

/** The session is not told which inputs decide a shape. */
async function checkThroughOrt(files, name) {
  const outputs = await runThroughOrt(files.get(`node/${name}/model.onnx`), () => readTensors(files, name, "input"));
  await compareOutputs(name, outputs, readTensors(files, name, "output"));
}

function beyondWebGpu(files, name, dtypes) {
  if (dtypes.includes("float64")) return "float64";
  const recorded = ["input", "output"].flatMap((kind) => readTensors(files, name, kind));
  const isSpecial = (x) => typeof x === "number" && !Number.isFinite(x);
  return recorded.some(({ data }) => data.some(isSpecial)) ? "NaN or infinity" : undefined;
}

function load() {
  const files = new Map(parseTar(gunzipSync(readFileSync(path))).map(({ name, data }) => [name, data]));
  const rows = readFileSync(referencePath("onnx-node-index.tsv"), "utf8").trim().split("\n").slice(1);
  return rows.map((row) => {
    const [name, ops, , inputTypes, outputTypes, flags, listed] = row.split("\t");
    const shapeInputs = THROUGH_CONTROL_FLOW.find(([names]) => names.test(name))?.[1] ?? listed;
    const beyondScope = BEYOND_SCOPE.test([ops, inputTypes, outputTypes, flags].join());
    return {
      name,
      ops: ops.split(","),
      mayBeRefused: true,
      beyondScope,
      disputed: DISPUTED[name],
      get beyondWebGpu() {
        return beyondScope ? undefined : beyondWebGpu(files, name, inputTypes + outputTypes);
      },
      beyondOrt: /bfloat16|complex/.test(inputTypes + outputTypes) ? "a dtype that no ort.Tensor has" : undefined,
      checkThroughOrt: () => checkThroughOrt(files, name),
      check: (prepare) => check(files, { name, flags, shapeInputs: shapeInputs.split(",") }, prepare),
    };
  });
}

/** The ONNX project's own tests of each op. */
export const onnxSuite = { name: "onnx", path, load, passList: new URL("onnx-passing.txt", import.meta.url) };
