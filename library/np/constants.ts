/** The ratio of a circle's circumference to its diameter. */
export const pi: number = Math.PI;

/** The base of the natural logarithm. */
export const e: number = Math.E;

/** The Euler–Mascheroni constant. */
export const eulerGamma: number = 0.5772156649015329;

/** Positive infinity. */
export const inf: number = Infinity;

/** Not a number. */
export const nan: number = NaN;

/** The index that adds an axis, as in `x.get(":", np.newaxis)`. It is `null`. */
export const newaxis = null;

// Without these constants, `np.zeros([2], np.int32)` would pass `undefined` and silently get the default dtype.

/** The dtype `"bool"`. */
export const bool = "bool";

/** The dtype `"int8"`. */
export const int8 = "int8";

/** The dtype `"uint8"`. */
export const uint8 = "uint8";

/** The dtype `"int16"`. */
export const int16 = "int16";

/** The dtype `"uint16"`. */
export const uint16 = "uint16";

/** The dtype `"int32"`. */
export const int32 = "int32";

/** The dtype `"uint32"`. */
export const uint32 = "uint32";

/** The dtype `"int64"`. */
export const int64 = "int64";

/** The dtype `"float16"`. */
export const float16 = "float16";

/** The dtype `"bfloat16"`. */
export const bfloat16 = "bfloat16";

/** The dtype `"float32"`. */
export const float32 = "float32";

/** The dtype `"float64"`. */
export const float64 = "float64";

/** The dtype `"complex64"`. */
export const complex64 = "complex64";
