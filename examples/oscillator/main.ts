import { np, random } from "tracefuse";
import { fit } from "./fit.ts";
import { simulate } from "./solver.ts";

// Recovers the stiffness and damping of an oscillator from noisy positions, by gradient descent through its solver.

const STEPS = 1000;

const exact = simulate({ k: np.array(4), c: np.array(0.3) }, STEPS);
const { k, c } = fit(exact.add(random.normal(random.key(0), { shape: [STEPS] }).mul(0.02)));
console.log(`k = ${k.item().toFixed(3)} (truly 4), c = ${c.item().toFixed(3)} (truly 0.3)`);
