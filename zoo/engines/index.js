/**
 * The module of an engine exports these. A further engine needs only such a module and a line below.
 *
 * @typedef {object} Engine
 * @property {(file: string, options: { threads: number }) => Promise<Session>} open
 * @property {(array: HostArray) => unknown} tensor  Makes one of the engine's tensors.
 * @property {(tensor: unknown) => HostArray} read  The result stays valid after `free`.
 * @property {(tensor: unknown) => void} free
 *
 * @typedef {object} Session
 * @property {(feeds: object) => object | Promise<object>} run  Takes and gives the engine's tensors by name.
 * @property {number} [compilations]  How often it has compiled so far.
 *
 * @typedef {import("../harness/arrays.js").HostArray} HostArray
 */

const engine = (name, role, { portable = false } = {}) => ({
  name,
  role,
  portable,
  load: () => import(`./${name}.js`),
});

/**
 * A subject is checked and timed against the peer. The artefact is checked, and only its start is timed.
 * A portable engine is also listed in `hosts/client.js`, and runs outside Node. There `open` gets the model's bytes.
 */
export const engines = [
  engine("tracefuse", "subject"),
  engine("tracefuse-ort", "subject", { portable: true }),
  engine("onnxruntime-web", "peer", { portable: true }),
  engine("artefact", "artefact"),
];
