import { np, type Tensor, vmap } from "tracefuse";

// Written for one pair of points.
const distance = (a: Tensor, b: Tensor) => a.sub(b).square().sum().sqrt();

// vmap adds an axis to each op, and no loop: all pairs are one kernel.
export default function distances(points: Tensor) {
  const toAll = vmap(distance, { inAxes: [null, 0] });
  return vmap(toAll, { inAxes: [0, null] })(points, points);
}

export const args = [np.array([0, 0, 3, 4, 6, 8, 0, 8]).reshape([4, 2])];
