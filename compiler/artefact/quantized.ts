import type { QuantizedManifest, Section } from "../../runtime/artefact/quantized.ts";
import type { Program } from "../kernels/kernel.ts";
import { quantizedWeightsOf } from "../kernels/quantize.ts";
import type { WeightLayout } from "../kernels/weights.ts";

/** The weights as their file holds them, end to end, and how to get `layout` back. Nothing if none is quantized. */
export function quantizedLayout(
  layout: WeightLayout,
  programs: readonly Program[],
): (Pick<WeightLayout, "weights" | "bytes"> & { manifest: QuantizedManifest }) | undefined {
  const byOffset = new Map([...quantizedWeightsOf(programs)].map(([data, weight]) => [layout.offsetOf(data), weight]));
  if (byOffset.size === 0) return undefined;
  const sections: Section[] = [];
  let end = 0;
  const weights = layout.weights.map((weight) => {
    const quantized = weight.bytes.length > 0 ? byOffset.get(weight.offset) : undefined;
    const { bytes } = quantized ?? weight;
    sections.push(quantized ? [bytes.length, weight.offset, quantized.encoding] : [bytes.length, weight.offset]);
    end += bytes.length;
    return { offset: end - bytes.length, bytes };
  });
  return { weights, bytes: end, manifest: { sections, expandedBytes: layout.bytes } };
}
