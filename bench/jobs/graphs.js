import { jit, lax, np } from "../../dist/library/index.js";
import { uniform } from "./data.js";

export const shortestPaths = {
  name: "shortest-paths",
  about: "Floyd–Warshall on 300 nodes; jit, int32",
  tolerance: 0,
  setup() {
    const n = 300;
    const lengths = uniform(Int32Array, n * n, 1, 1000, 8);
    for (let i = 0; i < n; i++) lengths[i * n + i] = 0;
    const relax = (k, distances) => np.minimum(distances, distances.get(":", k, null).add(distances.get(k)));
    const solve = jit((edges) => lax.foriLoop(0, n, relax, edges.reshape(n, n)));
    return {
      tracefuse: () => solve(lengths).data(),
      loop() {
        const distances = lengths.slice();
        for (let k = 0; k < n; k++) {
          for (let i = 0; i < n; i++) {
            const toK = distances[i * n + k];
            for (let j = 0; j < n; j++) {
              const through = toK + distances[k * n + j];
              if (through < distances[i * n + j]) distances[i * n + j] = through;
            }
          }
        }
        return distances;
      },
    };
  },
};
