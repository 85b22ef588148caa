import { np, spec, type Tensor } from "tracefuse";

export default function standardize(x: Tensor) {
  const centred = x.sub(x.mean({ axis: 0 }));
  const variance = centred.square().mean({ axis: 0 });
  return centred.div(variance.sqrt());
}

// A named size stays a symbol down to the code, which serves any batch.
export const specs = [spec("float32", ["batch", 2])];

export const args = [
  np.array([1, 10, 1, 30, 5, 30, 5, 10]).reshape([4, 2]),
];
