import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { decodeElements, encodeElements } from "../../formats/bytes/elements.ts";

/** A Python that has jax and jaxlib. */
export const XLA_PYTHON = process.env.TRACEFUSE_XLA_PYTHON;

const SCRIPT = fileURLToPath(new URL("xla.py", import.meta.url));

const encoded = (x) => ({ ...x, data: undefined, hex: Buffer.from(encodeElements(x)).toString("hex") });
const decoded = ({ dtype, shape, hex }) => ({
  dtype,
  shape,
  data: decodeElements(dtype, new Uint8Array(Buffer.from(hex, "hex")).buffer),
});

/**
 * Runs every job `{ text, inputs, devices }` in one process. An input with an `axis` is split along it. Each outcome has
 * `outputs`, and whether the devices had to combine their parts; or an `error`.
 */
export async function runInXla(jobs) {
  const printed = await new Promise((resolve, reject) => {
    const done = (error, stdout) => (error ? reject(error) : resolve(stdout));
    const { stdin } = execFile(XLA_PYTHON, [SCRIPT], { maxBuffer: 2 ** 28 }, done);
    stdin.on("error", () => {});
    stdin.end(JSON.stringify(jobs.map((job) => ({ devices: 1, ...job, inputs: job.inputs.map(encoded) }))));
  });
  return JSON.parse(printed).map((outcome) => ({ ...outcome, outputs: outcome.outputs?.map(decoded) }));
}
