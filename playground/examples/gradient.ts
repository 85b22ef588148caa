import { np, type Tensor, valueAndGrad } from "tracefuse";

type Line = { slope: Tensor; offset: Tensor };

function error({ slope, offset }: Line, x: Tensor, y: Tensor) {
  return x.mul(slope).add(offset).sub(y).square().mean();
}

// The gradient is more ops in the same graph, fused with the rest.
export default function fit(line: Line, x: Tensor, y: Tensor) {
  const [loss, gradient] = valueAndGrad(error)(line, x, y);
  return { loss, gradient };
}

export const args = [
  { slope: np.array(1), offset: np.array(0) },
  np.array([0, 1, 2, 3]),
  np.array([1, 3, 5, 7]),
];
