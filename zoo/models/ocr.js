// PP-OCR's three models, on the picture of the OCR example. Their users vary the sizes, so another size goes first.

import { join } from "node:path";
import { partOfSign } from "../../bench/workloads/onnx-models.js";

const WHOLE_SIGN = { x: 190, y: 110, width: 380, height: 285 };
const FIRST_LINE = { x: 190, y: 78, width: 300, height: 45 };

/** `first` and `timed` are the height and width to which `box` is resized. */
const ocrModel = (stem, box, first, timed) => (folder) => {
  const job = ([height, width]) => ({
    name: `${width} × ${height} pixels`,
    file: join(folder, `${stem}_infer.onnx`),
    inputs: { x: { dtype: "float32", ...partOfSign(box, height, width) } },
  });
  return {
    jobs: [
      { ...job(first), answers: true },
      { ...job(timed), timed: true },
    ],
    // Text comes only from the three together, which the client task `ocr` checks.
    describe: () => undefined,
  };
};

export const ocrDetector = ocrModel("ch_PP-OCRv4_det", WHOLE_SIGN, [288, 384], [480, 640]);
export const ocrRecogniser = ocrModel("ch_PP-OCRv4_rec", FIRST_LINE, [48, 256], [48, 320]);
// More than one line leaves the classifier in doubt, which shows an error better than a probability of 1 does.
export const ocrClassifier = ocrModel("ch_ppocr_mobile_v2.0_cls", WHOLE_SIGN, [48, 160], [48, 192]);
