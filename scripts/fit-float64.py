"""Writes compiler/loops/math/double/fits.ts: `python3 scripts/fit-float64.py`, then format it.

Each polynomial interpolates its function at Chebyshev nodes, in 420-digit arithmetic, with the least degree that is within 2^-56.
"""
import math
from decimal import Decimal as D, getcontext
from pathlib import Path

getcontext().prec = 420


def arctan_of_inverse(n):
    return sum(D((-1) ** i) / ((2 * i + 1) * D(n) ** (2 * i + 1)) for i in range(310))


PI = 16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239)
SLOPE = 2 / PI.sqrt()


def erf(x):
    term, total, n = x, x, 1
    while term > total.scaleb(-getcontext().prec):
        n += 2
        term *= 2 * x * x / n
        total += term
    return SLOPE * (-x * x).exp() * total


def erfinv_over_x(w):
    x, y, step = (1 - (-w).exp()).sqrt(), w.sqrt() / SLOPE, 1
    while abs(step) > 1e-30:
        tail = 1 - erf(y)
        step = tail * (tail / (1 - x)).ln() * (y * y).exp() / SLOPE
        y += step
    return y / x


def scaled_erfc(t):
    x = 4 * (1 + t) / (1 - t)
    return (1 - erf(x)) * (x * x).exp() * (x + D("0.5"))


def fit(f, low, high, centre=0, scale=None):
    """The coefficients of f(centre + t). The function is sampled once, and a long series is cut short."""
    count, middle, half = 36, D(low + high) / 2, D(high - low) / 2
    nodes = [D(math.cos(math.pi * (i + 0.5) / count)) for i in range(count)]
    differences = [f(middle + half * node) for node in nodes]
    smallest = scale or min(map(abs, differences))
    for order in range(1, count):
        for i in range(count - 1, order - 1, -1):
            differences[i] = (differences[i] - differences[i - 1]) / (nodes[i] - nodes[i - order])
    series = [D(0)] * (count + 1)
    for node, difference in zip(reversed(nodes), reversed(differences)):
        product = [-node * c for c in series]
        for i, c in enumerate(series[:-1]):
            product[i + 1] += c / 2
            product[abs(i - 1)] += c / 2
        series = [product[0] + difference] + product[1:]
    while abs(series[-1]) < smallest * D(2) ** -57:
        series.pop()
    offset = (D(centre) - middle) / half
    bases = [[D(1)] + [D(0)] * count, [offset, 1 / half] + [D(0)] * (count - 1)]
    while len(bases) < len(series):
        before, last = bases[-2:]
        bases.append([2 * (offset * c + lower / half) - b for c, lower, b in zip(last, [0] + last, before)])
    return [float(sum(c * basis[i] for c, basis in zip(series, bases))) for i in range(len(series))]


FITS = {"ERFC": ("`exp(x²)·erfc(x)·(x + ½) ≈ P((x - 4) / (x + 4))` for x in [0.5, 28].", fit(scaled_erfc, -0.78, 0.75))}
getcontext().prec = 70
FITS |= {
    "ERF": ("`erf(x) ≈ x + x·P(x²)` for |x| ≤ 1.", fit(lambda s: erf(s.sqrt()) / s.sqrt() - 1, 0, 1, scale=1)),
    "ERFINV_CENTRE": ("`erfinv(x) ≈ x·P(w - 2)` for `w = -log(1 - x²)` in [0, 4].", fit(erfinv_over_x, 0, 4, 2)),
    "ERFINV_FLANK": ("`erfinv(x) ≈ x·P(√w - 2.75)` for √w in [2, 3.5].", fit(lambda r: erfinv_over_x(r * r), 2, 3.5, 2.75)),
    "ERFINV_TAIL": ("`erfinv(x) ≈ x·P(√w - 4.75)` from there to the last float below 1.", fit(lambda r: erfinv_over_x(r * r), 3.5, 6.01, 4.75)),
}
text = "// Made by scripts/fit-float64.py.\n"
text += "".join(f"\n/** {about} */\nexport const {name} = {values};\n" for name, (about, values) in FITS.items())
getcontext().prec = 420
bits = int(2 / PI * 2 ** (64 * 19))
words = ", ".join(f"{(bits >> 64 * i) % 2**64:#x}n" for i in range(19, -1, -1))
text += f"\n/** The binary expansion of 2/π, 64 bits at a time. The point follows the first word. */\nexport const TWO_OVER_PI = [{words}];\n"
rest, parts = PI / 2, []
for place in (32, 65, 98):
    parts.append(round(rest * 2**place) / 2**place)
    rest -= D(parts[-1])
text += "\n/** π/2 in four parts. The first three have at most 33 bits, so their products with a count below 2²⁰ are exact. */\n"
text += f"export const HALF_PI = {parts + [float(rest)]};\n"
(Path(__file__).parent.parent / "compiler/loops/math/double/fits.ts").write_text(text)
