import { jit, lax, np } from "../../dist/library/index.js";
import { uniform } from "./data.js";

export const life = {
  name: "life",
  about: "20 generations of the Game of Life on a torus of 512 × 512; jit, uint8",
  tolerance: 0,
  setup() {
    const n = 512;
    const generations = 20;
    const start = uniform(Uint8Array, n * n, 0, 2, 11);
    function step(_, cells) {
      const columns = cells.add(np.roll(cells, 1, 0)).add(np.roll(cells, -1, 0));
      const neighbours = columns
        .add(np.roll(columns, 1, 1))
        .add(np.roll(columns, -1, 1))
        .sub(cells);
      return neighbours
        .equal(3)
        .or(neighbours.equal(2).and(cells.equal(1)))
        .astype("uint8");
    }
    const run = jit((cells) => lax.foriLoop(0, generations, step, cells.reshape(n, n)));
    return {
      tracefuse: () => run(start).data(),
      loop() {
        let cells = start;
        for (let generation = 0; generation < generations; generation++) {
          const next = new Uint8Array(n * n);
          for (let y = 0; y < n; y++) {
            const above = ((y + n - 1) % n) * n;
            const row = y * n;
            const below = ((y + 1) % n) * n;
            for (let x = 0; x < n; x++) {
              const left = x === 0 ? n - 1 : x - 1;
              const right = x === n - 1 ? 0 : x + 1;
              let neighbours = cells[row + left] + cells[row + right];
              neighbours += cells[above + left] + cells[above + x] + cells[above + right];
              neighbours += cells[below + left] + cells[below + x] + cells[below + right];
              next[row + x] = neighbours === 3 || (neighbours === 2 && cells[row + x] === 1) ? 1 : 0;
            }
          }
          cells = next;
        }
        return cells;
      },
    };
  },
};

export const heat = {
  name: "heat",
  about: "100 steps of diffusion on a plate of 256 × 256 with fixed edges; jit, float64",
  tolerance: 1e-12,
  setup() {
    const n = 256;
    const steps = 100;
    const alpha = 0.2;
    const start = uniform(Float64Array, n * n, 0, 100, 12);
    function step(_, u) {
      const around = u.get(":-2", "1:-1").add(u.get("2:", "1:-1")).add(u.get("1:-1", ":-2")).add(u.get("1:-1", "2:"));
      const laplacian = around.sub(u.get("1:-1", "1:-1").mul(4));
      return u.at("1:-1", "1:-1").add(laplacian.mul(alpha));
    }
    const run = jit((u) => lax.foriLoop(0, steps, step, u.reshape(n, n)));
    return {
      tracefuse: () => run(start).data(),
      loop() {
        let u = start.slice();
        let next = start.slice();
        for (let time = 0; time < steps; time++) {
          for (let y = 1; y < n - 1; y++) {
            for (let x = 1; x < n - 1; x++) {
              const i = y * n + x;
              next[i] = u[i] + alpha * (u[i - n] + u[i + n] + u[i - 1] + u[i + 1] - 4 * u[i]);
            }
          }
          [u, next] = [next, u];
        }
        return u;
      },
    };
  },
};
