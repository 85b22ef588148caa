/** Points along an ellipse, clockwise on a screen from the angle `from` to `to`, in degrees. */
function arc(x, y, width, height, from, to) {
  return Array.from({ length: 13 }, (_, i) => {
    const angle = ((from + ((to - from) * i) / 12) * Math.PI) / 180;
    return [x + width * Math.cos(angle), y + height * Math.sin(angle)];
  });
}

const line = (...xy) => Array.from({ length: xy.length / 2 }, (_, i) => xy.slice(2 * i, 2 * i + 2));

/** The strokes of each digit, in a square of side 1. */
export const DRAWN_DIGITS = [
  [arc(0.5, 0.5, 0.33, 0.5, -90, -450)],
  [line(0.55, 0, 0.45, 1)],
  [[...arc(0.47, 0.26, 0.28, 0.26, -170, 40), ...line(0.15, 0.97, 0.9, 0.95)]],
  [[...arc(0.47, 0.23, 0.28, 0.23, -150, 90), ...arc(0.47, 0.73, 0.32, 0.27, -90, 150)]],
  [line(0.25, 0, 0.15, 0.55, 0.85, 0.52), line(0.7, 0, 0.65, 1)],
  [[...line(0.32, 0.03, 0.26, 0.45), ...arc(0.45, 0.7, 0.32, 0.3, -115, 150)], line(0.32, 0.03, 0.88, 0)],
  [[...arc(0.7, 0.7, 0.5, 0.7, -100, -180), ...arc(0.49, 0.74, 0.29, 0.26, 180, -170)]],
  [line(0.12, 0.04, 0.82, 0, 0.42, 1)],
  [arc(0.53, 0.23, 0.25, 0.23, 90, 450), arc(0.47, 0.73, 0.27, 0.27, -90, 270)],
  [[...arc(0.48, 0.24, 0.28, 0.24, 0, -360), ...line(0.62, 1)]],
];
