// Programs that really are large. `node large-programs.js NAME` runs one in a process of its own, and prints what it saw.
import { compile, initThreads, jit, lax, np, spec } from "tracefuse";

const vector = (name) => spec("float32", [name]);
const ones = (length) => new Float32Array(length).fill(1);
const ramp = (length) => Float32Array.from({ length }, (_, i) => i % 7);

function failureOf(action) {
  try {
    action();
  } catch (error) {
    return { code: error.code, bytes: Number(/needs (\d+) bytes/.exec(error.message)?.[1]) };
  }
}

async function load(f, args) {
  const { files } = await compile((x, y) => f(x, y), args, { name: "model", inline: true });
  return (await import(`data:text/javascript,${encodeURIComponent(files["model.js"])}`)).loadSync();
}

/** The table of `x[i] + y[j]` is updated, so it is stored, and then the sums of its rows and columns are. */
function table(x, y) {
  const sums = x.reshape([-1, 1]).add(y).at(-1, -1).add(1000);
  const rows = sums.sum({ axis: 1 });
  const columns = sums.max({ axis: 0 });
  return np.stack([rows.get(0), rows.get(-1), columns.get(-1), lax.dynamicIndexInDim(rows, np.argmax(rows)).get(0)]);
}

const PROGRAMS = {
  /** A temporary of 2.3 GB, with named sizes. */
  temporary() {
    return jit(table, { specs: [vector("n"), vector("m")] })(ramp(24_000), ones(24_000)).toArray();
  },

  /** Inputs and results of 0.6 GB each, which end beyond 2 GiB. */
  async arguments() {
    const length = 150_000_000;
    const model = await load((x, y) => [x.add(y), x.mul(y)], [vector("n"), vector("n")]);
    const { inputs, outputs, run } = model.main.prepare({ n: length });
    inputs.x.fill(3)[length - 1] = 5;
    inputs.y.fill(2);
    run();
    const [sum, product] = Object.values(outputs);
    return [product.byteOffset + product.byteLength > 2 ** 31, sum[0], sum.at(-1), product[0], product.at(-1)];
  },

  /** Values of more than 2³² elements that are never stored. */
  async views() {
    await initThreads(2);
    const n = 66_000;
    const last = np.zeros([66_000]).at(-1).set(1);
    const pairs = (x, y) => x.reshape([-1, 1]).mul(y.reshape([1, -1]));
    const count = (x, y) => pairs(x, y).sum();
    const spread = jit((x) => np.broadcastTo(x, [n, n]).max());
    const longest = jit((x) =>
      np
        .arange(2 ** 31 - 1)
        .astype("float32")
        .mul(x)
        .greater(2 ** 30)
        .astype("float32")
        .sum(),
    );
    const rows = jit((x) => np.broadcastTo(x, [2, 2 ** 31 - 1]).sum({ axis: 1 }), { threads: 2 });
    return [
      jit(count, { specs: [vector("n"), vector("m")] })(last, last.mul(3)).item(),
      spread(np.array(4)).item(),
      Math.round(longest(1).item() / 2 ** 20),
      ...rows(np.array(1)).toArray(),
    ];
  },

  /** The host refuses to grow beyond 256 MiB. The work space of the first call must make way for the second. */
  async refusal() {
    const { grow } = WebAssembly.Memory.prototype;
    WebAssembly.Memory.prototype.grow = function (pages) {
      if (this.buffer.byteLength + pages * 65536 > 2 ** 28) throw new RangeError("Unable to grow instance memory");
      return grow.call(this, pages);
    };
    const specs = [vector("n"), vector("m")];
    const jitted = jit(table, { specs });
    const kept = jit((x) => x.add(1))(ones(5000));
    const small = () => jitted(ramp(8), ones(2)).toArray();
    const seen = [jitted(ramp(7000), ones(7000)).get(0).item()];
    seen.push(
      jit((x) => x.add(1))(ones(20_000_000))
        .get(-1)
        .item(),
    );
    seen.push(
      failureOf(() => jitted(ramp(10_000), ones(10_000))),
      small(),
      kept.sum().item(),
    );
    const donated = np.ones([40_000_000]);
    const update = jit((x) => [x.at(0).set(2), x.neg()], { donateArgnums: 0 });
    seen.push(failureOf(() => update(donated)).code, donated.get(0).item());
    const model = await load(table, specs);
    seen.push(
      failureOf(() => model.main(ramp(10_000), ones(10_000))),
      [...model.main(ramp(8), ones(2)).data],
    );
    return seen;
  },

  endless() {
    const messageOf = (f) => {
      try {
        jit(f)(np.ones([2]));
      } catch ({ code, reason }) {
        return `${code}: ${reason}`;
      }
    };
    let doubling = np.sin;
    for (let level = 0; level < 40; level++) {
      const inner = doubling;
      doubling = jit((x) => inner(inner(x)));
    }
    const endless = (x) => {
      for (let y = x; ; ) y = y.add(1);
    };
    return [messageOf(endless), messageOf(doubling), jit((x) => x.add(1))(1).item()];
  },
};

console.warn = () => {};
console.log(JSON.stringify(await PROGRAMS[process.argv[2]]()));
