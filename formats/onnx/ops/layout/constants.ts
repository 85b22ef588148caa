import type { OnnxOps } from "../node.ts";

const FORMS = ["value", "sparse_value", "value_float", "value_floats", "value_int", "value_ints"];

export const CONSTANTS: OnnxOps = {
  Constant: {
    opsets: [1, 29],
    attributes: [
      "sparse_value",
      "value",
      "value_float",
      "value_floats",
      "value_int",
      "value_ints",
      "value_string",
      "value_strings",
    ],
    requiredInputs: [],
    run: (_, node) =>
      node.tensor(
        FORMS.find((form) => node.has(form)) ?? node.refuse("It holds no numbers, and tensors hold no text."),
      ),
  },
};
