import { jit, lax, nn, type Tensor } from "../../library/index.ts";
import { randomSource, type Workload } from "./workload.ts";

const flops = (terms: number): Workload["work"] => ({ amount: (2 * terms) / 1e9, unit: "GFLOP" });
const traffic = (floats: number): Workload["work"] => ({ amount: (4 * floats) / 1e9, unit: "GB" });

function kernel(name: string, shapes: number[][], work: Workload["work"], f: (...args: Tensor[]) => Tensor): Workload {
  return {
    name,
    sizes: [...new Set(shapes.map((shape) => shape.join("×")))].join(", "),
    work,
    start(setting) {
      const random = randomSource(setting);
      const args = shapes.map((shape) => random(shape));
      const compiled = jit((given: Tensor[]) => f(...given), setting);
      return {
        run: () => compiled(args),
        dispose() {
          for (const tensor of args) tensor.dispose();
        },
      };
    },
  };
}

const matmul = (name: string, rows: number, size: number, work: Workload["work"]): Workload =>
  kernel(
    name,
    [
      [rows, size],
      [size, size],
    ],
    work,
    (a, b) => a.matmul(b),
  );

/** Single operators. `small` sizes suit a software adapter. */
export function kernelWorkloads(small: boolean): Workload[] {
  const { square, wide, side, channels, tokens, heads } = small
    ? { square: 32, wide: 128, side: 8, channels: 4, tokens: 16, heads: 2 }
    : { square: 1024, wide: 4096, side: 56, channels: 64, tokens: 512, heads: 8 };
  const matrix = [square, wide];
  const sequence = [tokens, heads, channels];
  return [
    matmul("matmul", square, square, flops(square ** 3)),
    matmul("matrix × vector", 1, wide, traffic(wide ** 2)),
    kernel(
      "convolution",
      [
        [1, side, side, channels],
        [3, 3, channels, channels],
      ],
      flops(9 * (side * channels) ** 2),
      (x, w) => lax.convGeneralDilated(x, w, [1, 1], "SAME", { dimensionNumbers: ["NHWC", "HWIO", "NHWC"] }),
    ),
    kernel("attention", [sequence, sequence, sequence], flops(2 * tokens ** 2 * heads * channels), (q, k, v) =>
      nn.dotProductAttention(q, k, v),
    ),
    kernel("softmax", [matrix], traffic(2 * square * wide), (x) => nn.softmax(x)),
    kernel("layer norm", [matrix], traffic(2 * square * wide), (x) => nn.layerNorm(x)),
    kernel("GELU", [matrix], traffic(2 * square * wide), (x) => nn.gelu(x)),
  ];
}
