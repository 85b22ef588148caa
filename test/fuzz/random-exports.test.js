import { describe, expect, test } from "vitest";
import { WRITERS } from "../../dist/cli/files/writers.js";
import { prepareForExport } from "../../dist/compiler/passes/pipeline.js";
import { runBody, traceWithoutLocations } from "../../fuzz/programs/program.js";
import { np, Spec } from "../../fuzz/programs/tracefuse.js";
import { runOnnx } from "../support/onnx-export.js";
import { runInXla, XLA_PYTHON } from "../support/xla.js";
import { expectInterpreterAgrees, finitePrograms, TIMEOUT } from "./support.js";

/** The engines take and return these dtypes in layouts of their own, so a program converts them at its boundary. */
const isInternal = (dtype) => ["float16", "bfloat16", "complex64"].includes(dtype);

function portableCase(program) {
  const { parameters, names } = program;
  const inputs = parameters.map(({ dtype, data: input }) => {
    if (!isInternal(dtype)) return input;
    const data = dtype === "complex64" ? input.data.filter((_, i) => i % 2 === 0) : input.data;
    return { ...input, dtype: "float32", data };
  });
  const portable = (y) => (isInternal(y.dtype) ? [np.real(y), np.imag(y)].map((part) => part.astype("float32")) : [y]);
  const main = (...xs) => {
    const converted = xs.map((x, i) => x.astype(parameters[i].dtype));
    return runBody(program, converted).flatMap(portable);
  };
  const specs = parameters.map(({ shape }, i) => new Spec(inputs[i].dtype, shape));
  return { graph: traceWithoutLocations(main, specs), inputs, names };
}

function exported(graph, format) {
  const { unsupported, write } = WRITERS[format];
  return write(prepareForExport(graph, unsupported, {}));
}

describe("exported random programs agree with the interpreter", { timeout: TIMEOUT }, () => {
  test("in ONNX Runtime, with a symbolic size", async () => {
    for (const [program, seed] of finitePrograms(40, { names: new Map([["n", 6]]) })) {
      const given = portableCase(program);
      const { results } = await runOnnx(await exported(given.graph, "onnx"), given.inputs);
      await expectInterpreterAgrees(results[0], given, `seed ${seed}`, { loose: true });
    }
  });

  test.runIf(XLA_PYTHON)("in XLA", { timeout: TIMEOUT ?? 600_000 }, async () => {
    const jobs = [];
    for (const [program, seed] of finitePrograms(36, { names: new Map() })) {
      const given = portableCase(program);
      jobs.push({ seed, given, text: Buffer.from(await exported(given.graph, "stablehlo")).toString() });
    }
    const outcomes = await runInXla(jobs.map(({ text, given }) => ({ text, inputs: given.inputs })));
    for (const [i, { seed, given }] of jobs.entries()) {
      expect(outcomes[i].error, `seed ${seed}`).toBeUndefined();
      await expectInterpreterAgrees(outcomes[i].outputs, given, `seed ${seed}`, { loose: true });
    }
  });
});
