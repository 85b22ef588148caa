import { nn, np, type Tensor } from "tracefuse";
import { CheckpointReader } from "tracefuse/node";

// A classifier whose weights TensorFlow trained, in train.py. They become constants of the artefact:
//   tracefuse compile examples/checkpoint/circle.ts --out build/circle

const checkpoint = CheckpointReader.open(new URL("saved", import.meta.url));

function dense(layer: string): (x: Tensor) => Tensor {
  const restore = (name: string): Tensor => checkpoint.getTensor(`${layer}/${name}/.ATTRIBUTES/VARIABLE_VALUE`);
  const kernel = restore("kernel");
  const bias = restore("bias");
  return (x) => x.matmul(kernel).add(bias);
}

const hidden = dense("hidden");
const output = dense("output");

/** The probabilities that each point lies outside and inside the unit circle. */
export function classify(points: Tensor<"float32", ["batch", 2]>) {
  return nn.softmax(output(np.tanh(hidden(points))));
}
