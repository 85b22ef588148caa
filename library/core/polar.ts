import { op } from "./pointwise.ts";
import type { Tensor } from "./tensor.ts";

/** The distance of a point from the origin. */
export function hypot(x: Tensor, y: Tensor): Tensor {
  const larger = op("stop_gradient", op("max", x.abs(), y.abs()));
  const scale = op("select", larger.equal(0), 1, larger);
  return x.div(scale).square().add(y.div(scale).square()).sqrt().mul(scale);
}

/** The angle of a point, by Newton's method from the nearest axis. */
export function arctan2(y: Tensor, x: Tensor): Tensor {
  const quarters = op("select", y.abs().greater(x.abs()), 1, x.less(0).astype(x.dtype).mul(2));
  let angle = op("select", y.less(0), quarters.neg(), quarters).mul(Math.PI / 2);
  for (let step = 0; step < 4; step++) {
    const [sin, cos] = [angle.sin(), angle.cos()];
    const along = x.mul(cos).add(y.mul(sin));
    angle = angle.add(
      y
        .mul(cos)
        .sub(x.mul(sin))
        .div(op("select", along.equal(0), 1, along)),
    );
  }
  return angle;
}
