import { nn, np, type Tensor } from "tracefuse";

// Edit anything: the page follows as you type.
export default function layer(x: Tensor, w: Tensor, b: Tensor) {
  const scores = x.matmul(w).add(b);
  const hidden = nn.relu(scores);
  return nn.softmax(hidden);
}

// The function is traced, compiled and called on these.
export const args = [
  np.array([1, 0, -1, 2, 0, 3, 1, -2, -1, 1, 4, 0]).reshape([3, 4]),
  np.eye(4).mul(0.75),
  np.array([0.5, -1, 0, 1]),
];
