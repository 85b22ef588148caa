import { jit, lax, nn, np, spec, trace } from "tracefuse";
import { expect, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { CLOSE, expectTensor, sample, tensorFrom } from "../support/tensors.js";

// The schedules for convolutions on wasm, against the interpreter.

const random = (shape, seed) => tensorFrom(sample(shape, seed));

async function expectSchedule(f, x, schedule) {
  const wanted = jit(f, { target: "interpreter" })(x);
  const reference = { shape: wanted.shape, data: wanted.data() };
  const sizes = spec("float32", ["n", x.shape[1], "h", "w"]);
  expect(stageText(trace(f, [x]), "kernels", {})).toContain(schedule);
  await expectTensor(jit(f)(x), reference, CLOSE, "with fixed sizes");
  await expectTensor(jit(f, { specs: [sizes] })(x), reference, CLOSE, "with symbolic sizes");
}

test.each([
  [8, [9, 13], [3, 3], [1, 1], "SAME"],
  [6, [7, 18], [5, 5], [2, 2], "SAME"],
  [21, [6, 11], [3, 5], [2, 1], "VALID"],
  [300, [3, 21], [1, 7], [1, 3], "SAME"],
  [4, [5, 600], [2, 2], [1, 2], "SAME"],
])("depthwise: %i channels of %j, a window of %j, strides %j, %s", async (channels, size, window, strides, padding) => {
  const [mixing, taps, bias] = [
    [channels, 3, 1, 1],
    [channels, 1, ...window],
    [channels, 1, 1],
  ].map(random);
  const f = (x) => {
    const mixed = nn.relu(lax.conv(x, mixing, [1, 1], "VALID").add(bias));
    return np
      .tanh(lax.convGeneralDilated(mixed, taps, strides, padding, { featureGroupCount: channels }).add(bias))
      .transpose(0, 2, 3, 1);
  };
  await expectSchedule(f, random([2, 3, ...size], 7), "depthwise");
});

test("a picture is padded and put channels last once, before its windows are read", async () => {
  const taps = random([10, 3, 3, 3], 1);
  await expectSchedule(
    (x) => lax.conv(x, taps, [2, 2], "SAME").transpose(0, 2, 3, 1),
    random([2, 3, 97, 92], 2),
    "f32[2, 99, 93, 3]",
  );
});
