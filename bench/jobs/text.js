import { jit, linalg, np } from "../../dist/library/index.js";
import { uniform } from "./data.js";

export const tfIdf = {
  name: "tf-idf",
  about: "the cosine of 2,000 documents of 2,000 terms with the first; jit, int32 and float32",
  tolerance: 1e-5,
  setup() {
    const documents = 2000;
    const terms = 2000;
    const table = uniform(Int32Array, documents * terms, -30, 5, 7).map((count) => Math.max(count, 0));
    const tensor = np.array(table).reshape(documents, terms);
    const similarities = jit((counts) => {
      const idf = np.log(np.divide(documents, counts.greater(0).sum(0).add(1)));
      const weights = counts.mul(idf);
      const unit = weights.div(linalg.norm(weights, { axis: 1, keepdims: true }));
      return unit.matmul(unit.get(0));
    });
    return {
      tracefuse: () => similarities(tensor).data(),
      loop() {
        const frequencies = new Int32Array(terms);
        for (let d = 0; d < documents; d++) {
          for (let t = 0; t < terms; t++) if (table[d * terms + t] > 0) frequencies[t]++;
        }
        const idf = Float64Array.from(frequencies, (frequency) => Math.log(documents / (frequency + 1)));
        const query = idf.map((weight, t) => weight * table[t]);
        const queryNorm = Math.hypot(...query);
        const scores = new Float32Array(documents);
        for (let d = 0; d < documents; d++) {
          let dot = 0;
          let squares = 0;
          for (let t = 0; t < terms; t++) {
            const weight = table[d * terms + t] * idf[t];
            dot += weight * query[t];
            squares += weight * weight;
          }
          scores[d] = dot / (Math.sqrt(squares) * queryNorm);
        }
        return scores;
      },
    };
  },
};
