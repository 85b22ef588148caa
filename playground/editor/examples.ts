import batch from "../examples/batch.ts?raw";
import gradient from "../examples/gradient.ts?raw";
import layer from "../examples/layer.ts?raw";
import newton from "../examples/newton.ts?raw";
import scan from "../examples/scan.ts?raw";
import vmap from "../examples/vmap.ts?raw";

// The editor joins lines with \n, whatever the checkout does.
const example = (title: string, text: string) => ({
  id: `example.${title}`,
  title,
  source: text.replaceAll("\r\n", "\n"),
});

export const EXAMPLES = [
  example("Layer and softmax", layer),
  example("grad: least squares", gradient),
  example("vmap: all distances", vmap),
  example("scan: moving average", scan),
  example("whileLoop: square roots", newton),
  example("Any batch size", batch),
];
