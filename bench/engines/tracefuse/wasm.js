import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { loadOnnx } from "../../../dist/formats/onnx.js";
import { compile, jit, np, spec } from "../../../dist/library/index.js";
import { channelsFirst, mapValues } from "../../workloads/arrays.js";
import { sampleTokens } from "../sampling.js";
import * as dynamics from "./dynamics.js";
import * as models from "./models.js";
import * as transformer from "./transformer.js";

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
  const call = jit(
    (...leaves) => {
      const inputs = mapValues(example, ({ shape }, name) => leaves[names.indexOf(name)].reshape(shape));
      return f(inputs, constants, data);
    },
    options.threads > 1 ? { threads: options.threads } : {},
  );
  return {
    run(inputs) {
      const result = call(...names.map((name) => pass(inputs[name])));
      const output = result.data();
      free(result);
      return output;
    },
  };
};

/** A program that jits `sgdStep(params, batch, data)`, and keeps the parameters from one call to the next. */
const training = (sgdStep) => (data, options) => {
  const { pass, free } = boundary(options);
  const step = jit((params, leaves) => {
    const batch = mapValues(data.calls[0], ({ shape }, name) => leaves[name].reshape(shape));
    return sgdStep(params, batch, data);
  });
  let params = mapValues(data.constants, toTensor);
  return {
    run(batch) {
      const [loss, updated] = step(params, mapValues(batch, pass));
      const output = loss.data();
      free(loss);
      Object.values(params).forEach(free);
      params = updated;
      return output;
    },
  };
};

/** One jitted call for each token. What an earlier run left in the cache is masked. */
function transformerToken(data, options) {
  const { free } = boundary(options);
  const params = mapValues(data.constants, toTensor);
  const step = jit((cache, token, position) => transformer.nextToken(params, cache, token, position, data), {
    donateArgnums: [0],
  });
  let cache = transformer.emptyCache(data);
  function next(token, position) {
    const [result, updated] = step(cache, token, position);
    cache = updated;
    const output = result.item();
    free(result);
    return output;
  }
  return { run: ({ first }) => sampleTokens(first, data.context, next) };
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

function smallOps({ constants, rounds }) {
  const { w, b } = mapValues(constants, toTensor);
  return {
    run({ x }) {
      let state = toTensor(x);
      for (let i = 0; i < rounds; i++) state = state.matmul(w).add(b).tanh().mul(0.5);
      return state.data();
    },
  };
}

async function onnx(data, options) {
  if (options.threads > 1) await (await import("../../../dist/library/index.js")).initThreads(options.threads);
  const model = loadOnnx(data.bytes);
  return jitted((inputs, constants) => model.call({ ...inputs, ...constants })[model.outputs[0].name])(data, options);
}

const convolution = {
  NHWC: jitted(models.convolution("NHWC", "HWIO", "NHWC")),
  NCHW: channelsFirst(jitted(models.convolution("NCHW", "OIHW", "NCHW"))),
};

export const programs = {
  onnx,
  smallOps,
  matmul: jitted(models.matmul),
  convolution,
  depthwise: convolution,
  attention: jitted(models.attention),
  softmax: jitted(models.softmax),
  layerNorm: jitted(models.layerNorm),
  biasGelu: jitted(models.biasGelu),
  rfft: jitted(({ x }) => np.fft.rfft(x)),
  sum: jitted(({ x }) => x.sum()),
  sort: jitted(({ x }) => np.sort(x)),
  trainingStep: training((params, batch, { learningRate }) => models.sgdStep(params, batch, learningRate)),
  mlp: { jit: jitted(models.perceptron), prepare: preparedMlp },
  oscillator: jitted(dynamics.oscillator),
  pendulum: jitted(dynamics.pendulum),
  transformerStep: training(transformer.sgdStep),
  transformerToken,
  transformerRun: jitted(transformer.tokenRun),
  gradientNorms: { vmap: jitted(models.gradientNormsByVmap), "by hand": jitted(models.gradientNormsByHand) },
};
