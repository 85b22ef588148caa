import { jit, lax, nn, np } from "../../dist/library/index.js";
import { uniform } from "./data.js";

export const density = {
  name: "density",
  about: "a Gaussian kernel density of 5,000 samples at 400 points; eager, float64",
  tolerance: 1e-10,
  setup() {
    const samples = uniform(Float64Array, 5000, -3, 3, 9);
    const points = 400;
    const bandwidth = 0.3;
    const scale = bandwidth * Math.sqrt(2 * Math.PI);
    return {
      tracefuse() {
        const grid = np.linspace(-4, 4, points, { dtype: "float64" });
        const z = grid.get(":", null).sub(samples).div(bandwidth);
        return z.square().mul(-0.5).exp().mean(1).div(scale).data();
      },
      loop() {
        const out = new Float64Array(points);
        for (let i = 0; i < points; i++) {
          const x = -4 + (8 * i) / (points - 1);
          let sum = 0;
          for (let j = 0; j < samples.length; j++) {
            const z = (x - samples[j]) / bandwidth;
            sum += Math.exp(-0.5 * z * z);
          }
          out[i] = sum / samples.length / scale;
        }
        return out;
      },
    };
  },
};

export const kMeans = {
  name: "k-means",
  about: "10 rounds on 20,000 points of 16 features, in 10 clusters; jit, float32",
  // A point that is almost halfway between two centres may go to either.
  tolerance: 1e-2,
  setup() {
    const count = 20_000;
    const features = 16;
    const clusters = 10;
    const rounds = 10;
    const table = uniform(Float32Array, count * features, 0, 1, 10);
    const tensor = np.array(table).reshape(count, features);
    const fit = jit((points) => {
      const update = (_, centres) => {
        const nearest = points.get(":", null).sub(centres).square().sum(-1).argmin(1);
        const members = nn.oneHot(nearest, clusters);
        return members.T.matmul(points).div(members.sum(0).get(":", null));
      };
      return lax.foriLoop(0, rounds, update, points.get(`:${clusters}`));
    });
    return {
      tracefuse: () => fit(tensor).data(),
      loop() {
        let centres = Float64Array.from(table.subarray(0, clusters * features));
        for (let round = 0; round < rounds; round++) {
          const sums = new Float64Array(clusters * features);
          const sizes = new Int32Array(clusters);
          for (let i = 0; i < count; i++) {
            let nearest = 0;
            let least = Infinity;
            for (let c = 0; c < clusters; c++) {
              let distance = 0;
              for (let f = 0; f < features; f++) {
                const difference = table[i * features + f] - centres[c * features + f];
                distance += difference * difference;
              }
              if (distance < least) {
                least = distance;
                nearest = c;
              }
            }
            sizes[nearest]++;
            for (let f = 0; f < features; f++) sums[nearest * features + f] += table[i * features + f];
          }
          centres = sums.map((sum, i) => sum / sizes[Math.floor(i / features)]);
        }
        return centres;
      },
    };
  },
};
