import { jit, np, special } from "../../dist/library/index.js";
import { uniform } from "./data.js";

/** The normal distribution function, by formula 26.2.17 of Abramowitz and Stegun. */
function normalCdf(x) {
  const t = 1 / (1 + 0.2316419 * Math.abs(x));
  const series = t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
  const tail = 0.3989422804014327 * Math.exp((-x * x) / 2) * series;
  return x > 0 ? 1 - tail : tail;
}

export const blackScholes = {
  name: "black-scholes",
  about: "prices of 500,000 call options; jit, float32",
  tolerance: 1e-5,
  setup() {
    const count = 500_000;
    const rate = 0.03;
    const volatility = 0.25;
    const spots = uniform(Float32Array, count, 50, 150, 1);
    const strikes = uniform(Float32Array, count, 50, 150, 2);
    const years = uniform(Float32Array, count, 0.1, 2, 3);
    const price = jit((spot, strike, time) => {
      const spread = time.sqrt().mul(volatility);
      const d1 = spot
        .div(strike)
        .log()
        .add(time.mul(rate + volatility ** 2 / 2))
        .div(spread);
      const discounted = strike.mul(time.mul(-rate).exp());
      return spot.mul(special.ndtr(d1)).sub(discounted.mul(special.ndtr(d1.sub(spread))));
    });
    return {
      tracefuse: () => price(spots, strikes, years).data(),
      loop() {
        const prices = new Float32Array(count);
        for (let i = 0; i < count; i++) {
          const spread = volatility * Math.sqrt(years[i]);
          const d1 = (Math.log(spots[i] / strikes[i]) + (rate + volatility ** 2 / 2) * years[i]) / spread;
          prices[i] = spots[i] * normalCdf(d1) - strikes[i] * Math.exp(-rate * years[i]) * normalCdf(d1 - spread);
        }
        return prices;
      },
    };
  },
};

export const sharpe = {
  name: "sharpe",
  about: "Sharpe ratios of 500 assets from 2,520 daily prices; eager, float64",
  tolerance: 1e-9,
  setup() {
    const days = 2520;
    const assets = 500;
    const table = uniform(Float64Array, days * assets, 0.98, 1.021, 4);
    for (let i = assets; i < table.length; i++) table[i] *= table[i - assets];
    const prices = np.array(table).reshape(days, assets);
    return {
      tracefuse() {
        const returns = np.diff(prices.log(), 1, 0);
        return returns.mean(0).div(returns.std(0)).mul(Math.sqrt(252)).data();
      },
      loop() {
        const ratios = new Float64Array(assets);
        const returns = new Float64Array(days - 1);
        for (let asset = 0; asset < assets; asset++) {
          let sum = 0;
          for (let day = 1; day < days; day++) {
            returns[day - 1] = Math.log(table[day * assets + asset] / table[(day - 1) * assets + asset]);
            sum += returns[day - 1];
          }
          const mean = sum / returns.length;
          let squares = 0;
          for (let day = 0; day < returns.length; day++) squares += (returns[day] - mean) ** 2;
          ratios[asset] = (mean / Math.sqrt(squares / returns.length)) * Math.sqrt(252);
        }
        return ratios;
      },
    };
  },
};
