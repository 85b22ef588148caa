import { lax, np, type Tensor, vmap } from "tracefuse";

// Newton's method, for as many steps as the data needs.
function root(square: Tensor) {
  const far = (x: Tensor) =>
    x.mul(x).div(square).sub(1).abs().greater(1e-6);
  const step = (x: Tensor) => x.add(square.div(x)).mul(0.5);
  return lax.whileLoop(far, step, square);
}

export default vmap(root);

// The loop never ends for a negative number. Try one, and press Stop.
export const args = [np.array([2, 9, 144, 1e6])];
