import { loadOnnx } from "../../dist/formats/onnx.js";
import { floats, graph, ints, modelBytes, node, port } from "../../test/support/onnx-graphs.js";
import { np } from "../programs/tracefuse.js";

/** Small whole numbers, so that most results are exact. Their order is irregular, so a wrong index gives a wrong value. */
const valuesFor = (count, salt) =>
  Float32Array.from({ length: count }, (_, i) => ((i * i + 3 * i + 5 * salt) % 13) - 6);

/** The inputs of `ports` where the named sizes are `sizes`. */
export const inputsAt = (ports, sizes) =>
  Object.fromEntries(
    ports.map(({ name, shape }, i) => {
      const fixed = shape.map((size) => sizes[size] ?? size);
      const count = fixed.reduce((a, b) => a * b, 1);
      return [name, np.array(valuesFor(count, i), { shape: fixed })];
    }),
  );

/** An ONNX graph that is being written. A tensor is `{ name, shape }`, with its shape at the sizes `base`. */
export class ModelBuilder {
  nodes = [];
  initializers = [];
  #count = 0;

  constructor(rng, ports, base) {
    Object.assign(this, { rng, ports, base });
    this.tensors = Object.entries(inputsAt(ports, base)).map(([name, { shape }]) => ({ name, shape }));
  }

  newName = () => `v${this.#count++}`;

  /** Adds a node, and returns the name of its result, or those of `count` results. */
  op(type, inputs, attributes = {}, count = 1) {
    const outputs = Array.from({ length: count }, this.newName);
    this.nodes.push(node(type, inputs.map((input) => input.name ?? input).join(), outputs.join(), attributes));
    return count === 1 ? outputs[0] : outputs;
  }

  #constant(make, dims, values) {
    const name = this.newName();
    this.initializers.push(make(name, dims, values));
    return name;
  }

  ints = (...values) => this.#constant(ints, [values.length], values);
  int = (value) => this.#constant(ints, [], [value]);
  float = (value) => this.#constant(floats, [1], [value]);
  weights = (shape) =>
    this.#constant(floats, shape, [
      ...valuesFor(
        shape.reduce((a, b) => a * b, 1),
        this.#count,
      ),
    ]);

  /** The nodes that `body` adds, as a subgraph that takes `inputs` and gives what `body` returns. */
  subgraph(inputs, body) {
    const outer = this.nodes;
    this.nodes = [];
    try {
      const results = body().map((result) => this.op("Identity", [result]));
      return graph(inputs.join(), this.nodes, results.join());
    } finally {
      this.nodes = outer;
    }
  }

  bytes(outputs) {
    const inputs = this.ports.map(({ name, shape }) => port(name, shape));
    // With a declared shape, the loader need not trace the model to find one. The shape is never checked.
    const results = outputs.map((name) => port(name, []));
    return modelBytes(graph(inputs, this.nodes, results, this.initializers), { opset: 18 });
  }

  /** Keeps the nodes that `step` adds if they run at the base sizes, and give a tensor that is not too large. */
  attempt(step) {
    const before = this.nodes.length;
    try {
      const name = step();
      const { shape } = loadOnnx(this.bytes([name])).call(inputsAt(this.ports, this.base))[name];
      if (shape.length <= 5 && shape.reduce((a, b) => a * b, 1) <= 600) return this.tensors.push({ name, shape });
    } catch (error) {
      if (error.name !== "TracefuseError" && error !== NO_OPERAND) throw error;
    }
    this.nodes.length = before;
    return false;
  }

  /** A tensor that passes `test`, more often a recent one. */
  tensor(test = () => true) {
    const suitable = this.tensors.filter(({ shape }) => test(shape));
    if (suitable.length === 0) throw NO_OPERAND;
    return this.rng.flip() ? suitable.at(-1) : this.rng.pick(suitable);
  }
}

const NO_OPERAND = new Error("No tensor suits this step.");
