import { loadSync } from "../../build/gru/effect.js";

// Plays the compiled effect on one channel:
//
//   await context.audioWorklet.addModule("examples/gru/worklet.js");
//   source.connect(new AudioWorkletNode(context, "gru")).connect(context.destination);

class GruProcessor extends AudioWorkletProcessor {
  static parameterDescriptors = [{ name: "mix", defaultValue: 1, minValue: 0, maxValue: 1, automationRate: "k-rate" }];

  #call = loadSync().process.prepare();

  process(inputs, outputs, { mix }) {
    const call = this.#call;
    if (inputs[0].length === 0) {
      call.reset();
      return true;
    }
    call.inputs.samples.set(inputs[0][0]);
    call.inputs.mix.set(mix);
    call.run();
    for (let channel = 0; channel < outputs[0].length; channel++) outputs[0][channel].set(call.outputs.samples);
    return true;
  }
}

registerProcessor("gru", GruProcessor);
