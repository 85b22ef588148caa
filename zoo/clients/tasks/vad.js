import vad from "@ricky0123/vad-web";
import models from "@ricky0123/vad-web/dist/models/index.js";

const SAMPLE_RATE = 16_000;
const FRAME = 512;

export async function voiceActivity(host) {
  const speech = await host.speech();
  const modelBytes = (name) => host.readBytes(host.packageFile(`@ricky0123/vad-web/dist/silero_vad_${name}.onnx`));
  const detector = await vad.NonRealTimeVAD.new({
    modelFetcher: () => modelBytes("legacy"),
    ortConfig: (ort) => host.configureOrt(ort.env),
    redemptionMs: 300,
  });
  const segments = [];
  for await (const { start, end } of detector.run(speech, SAMPLE_RATE)) segments.push(`${start}-${end} ms`);

  // The model of `MicVAD`, fed as that feeds it from a microphone.
  const streaming = await models.Silero.new(detector.ort, () => modelBytes("v5"));
  const numbers = [];
  for (let start = 0; start < 3 * SAMPLE_RATE; start += FRAME) {
    numbers.push((await streaming.process(speech.slice(start, start + FRAME))).isSpeech);
  }
  return { answer: `speech at ${segments.join(", ")}`, numbers };
}
