import { lax, np, type Tensor } from "tracefuse";

// The loop is not unrolled. It becomes one kernel, its state in a local.
export default function smooth(signal: Tensor, rate: number) {
  const step = (mean: Tensor, x: Tensor) => {
    const next = mean.add(x.sub(mean).mul(rate));
    return [next, next] as const;
  };
  const [last, means] = lax.scan(step, 0, signal);
  return { last, means };
}

// A number is traced too: another rate needs no new code.
export const args = [np.array([8, 8, 8, 0, 0, -8, -8, 4]), 0.5];
