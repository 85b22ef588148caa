import { KokoroTTS } from "kokoro-js";

export async function textToSpeech(host) {
  const tts = await KokoroTTS.from_pretrained(await host.prepareKokoro(), { dtype: "fp32" });
  const { audio } = await tts.generate("Hello there.", { voice: "af_heart" });
  return { answer: `${audio.length} samples`, numbers: [...audio] };
}
