import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { compile, jit, np, spec } from "../../../dist/library/index.js";
import { channelsFirst, mapValues } from "../../workloads/arrays.js";
import * as models from "./models.js";

const toTensor = ({ data, shape }) => np.array(data, { shape });

/**
 * How values cross between the host and tracefuse. By default an input is a bare typed array, which saves a copy,
 * and a result is freed at once, as the peers' are. With `tensors` it is the code that a newcomer would write.
 */
const boundary = ({ tensors }) =>
  tensors ? { pass: toTensor, free: () => {} } : { pass: ({ data }) => data, free: (tensor) => tensor.dispose() };

/** A program that jits `f(inputs, constants, data)`. */
const jitted = (f) => (data, options) => {
  const { pass, free } = boundary(options);
  const constants = mapValues(data.constants ?? {}, toTensor);
  const example = data.calls[0];
  const names = Object.keys(example);
  const call = jit((...leaves) => {
    const inputs = mapValues(example, ({ shape }, name) => leaves[names.indexOf(name)].reshape(shape));
    return f(inputs, constants, data);
  });
  return {
    run(inputs) {
      const result = call(...names.map((name) => pass(inputs[name])));
      const output = result.data();
      free(result);
      return output;
    },
  };
};

function trainingStep({ calls: [example], constants, learningRate }, options) {
  const { pass, free } = boundary(options);
  const step = jit((params, x, labels) => {
    const batch = { x: x.reshape(example.x.shape), labels: labels.reshape(example.labels.shape) };
    return models.sgdStep(params, batch, learningRate);
  });
  let params = mapValues(constants, toTensor);
  return {
    run({ x, labels }) {
      const [loss, updated] = step(params, pass(x), pass(labels));
      const output = loss.data();
      free(loss);
      Object.values(params).forEach(free);
      params = updated;
      return output;
    },
  };
}

/** Compiles `f` ahead of time and loads the artefact from disk, as a user's program would. */
async function loadArtefact(f, specs) {
  const { files } = await compile(f, specs);
  const folder = await mkdtemp(join(tmpdir(), "tracefuse-bench-"));
  try {
    for (const [name, content] of Object.entries({ ...files, "package.json": '{ "type": "module" }' })) {
      await writeFile(join(folder, name), content);
    }
    const { load } = await import(pathToFileURL(join(folder, `${f.name}.js`)).href);
    return await load();
  } finally {
    await rm(folder, { recursive: true });
  }
}

async function preparedMlp({ calls: [example], constants }) {
  const params = mapValues(constants, toTensor);
  function mlp(x) {
    return models.perceptron({ x }, params);
  }
  const model = await loadArtefact(mlp, [spec("float32", example.x.shape)]);
  const prepared = model.mlp.prepare();
  const output = new Float32Array(prepared.outputs.output.length);
  return {
    run({ x }) {
      prepared.inputs.x.set(x.data);
      prepared.run();
      output.set(prepared.outputs.output);
      return output;
    },
  };
}

export const programs = {
  matmul: jitted(models.matmul),
  convolution: {
    NHWC: jitted(models.convolution("NHWC", "HWIO", "NHWC")),
    NCHW: channelsFirst(jitted(models.convolution("NCHW", "OIHW", "NCHW"))),
  },
  softmax: jitted(models.softmax),
  layerNorm: jitted(models.layerNorm),
  biasGelu: jitted(models.biasGelu),
  sum: jitted(({ x }) => x.sum()),
  trainingStep,
  mlp: { jit: jitted(models.perceptron), prepare: preparedMlp },
};
