/** What this page uses of the artefact of examples/mnist, which the build writes to model/. */
interface Artefact {
  load(): Promise<{ predict(pixels: Float32Array): { data: Float32Array } }>;
}

/** The probability of each digit. */
export type Classifier = (pixels: Float32Array) => Float32Array;

const urlOf = (file: string): string => new URL(`model/${file}`, document.baseURI).href;

export async function loadClassifier(): Promise<Classifier> {
  const artefact: Artefact = await import(/* @vite-ignore */ urlOf("digits.js"));
  const model = await artefact.load();
  return (pixels) => model.predict(pixels).data;
}

/** The size of files of the artefact, and how many bytes the server sent for them, as the browser has counted. */
export function downloaded(...files: string[]): { bytes: number; sent: number } {
  const entries = files.flatMap((file) =>
    performance.getEntriesByName(urlOf(file)).slice(0, 1),
  ) as PerformanceResourceTiming[];
  const total = (key: "decodedBodySize" | "encodedBodySize"): number =>
    entries.reduce((sum, entry) => sum + entry[key], 0);
  return { bytes: total("decodedBodySize"), sent: total("encodedBodySize") };
}

// A page's clock is too coarse for one call, so each round times as many as fit.
const ROUNDS = 25;
const ROUND_MS = 8;

/** The time of a call in the fastest round, in milliseconds. It lets the page draw between rounds. */
export async function timeCall(call: () => void): Promise<number> {
  const times: number[] = [];
  while (times.length < ROUNDS) {
    await new Promise((resolve) => setTimeout(resolve));
    const start = performance.now();
    let calls = 0;
    do {
      call();
      calls++;
    } while (performance.now() - start < ROUND_MS);
    times.push((performance.now() - start) / calls);
  }
  return Math.min(...times);
}
