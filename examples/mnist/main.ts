import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { fileURLToPath, pathToFileURL } from "node:url";
import { writeNpy } from "tracefuse/io";
import { readDigits } from "./data.ts";
import { CLASSES } from "./network.ts";
import { train } from "./train.ts";

// Trains a classifier, compiles it with the command line, and tests the artefact. Run it with `npm start`.

const FOLDER = "build/mnist";

mkdirSync(FOLDER, { recursive: true });
for (const [name, tensor] of Object.entries(train(readDigits("train")))) {
  writeFileSync(`${FOLDER}/${name}.npy`, writeNpy(tensor));
}

const args = ["compile", "examples/mnist/digits.ts", "--out", `${FOLDER}/artefact`];
console.error(`tracefuse ${args.join(" ")}`);
execFileSync(process.execPath, [fileURLToPath(new URL("../../cli/main.js", import.meta.url)), ...args], {
  stdio: "inherit",
});

const { load } = await import(pathToFileURL(`${FOLDER}/artefact/digits.js`).href);
const model = await load();
const { count, pixels, labels } = readDigits("t10k");
const scores: Float32Array = model.predict(pixels).data;
const correct = labels.filter((label, image) => {
  const row = scores.subarray(image * CLASSES, (image + 1) * CLASSES);
  return row.indexOf(Math.max(...row)) === label;
});
console.log(`accuracy ${((100 * correct.length) / count).toFixed(1)}%`);
