/**
 * The name of an op in IR text. Each has a record in `ops/index.ts`, which holds everything else that is known of it.
 */
export type OpKind =
  // Constants
  | ("arith.constant" | "const" | "dim" | "iota")
  // Sizes from data
  | "bind_size"
  // Elementwise
  | ("neg" | "abs" | "sign" | "floor" | "ceil" | "trunc" | "round")
  | ("add" | "sub" | "mul" | "div" | "rem" | "min" | "max" | "pow")
  | ("sqrt" | "rsqrt" | "exp" | "expm1" | "log" | "log1p" | "sin" | "cos")
  | ("tanh" | "logistic" | "erf" | "erfc" | "erfinv")
  | ("eq" | "ne" | "lt" | "le" | "gt" | "ge" | "is_nan" | "is_finite")
  | ("and" | "or" | "xor" | "not" | "select")
  | ("shift_left" | "shift_right_logical" | "shift_right_arithmetic" | "threefry")
  | ("convert" | "dequantize" | "bitcast" | "complex" | "real" | "imag")
  // Layout and indexing
  | ("reshape" | "transpose" | "broadcast" | "reverse")
  | ("slice" | "pad" | "concatenate" | "windows" | "overlap_add")
  | ("dynamic_slice" | "dynamic_update_slice" | "gather" | "scatter")
  // Along axes
  | ("reduce_sum" | "reduce_prod" | "reduce_min" | "reduce_max" | "reduce_and" | "reduce_or" | "argmin" | "argmax")
  | ("cumsum" | "cumprod" | "cummin" | "cummax" | "block_prefixes")
  | ("sort" | "radix_sort" | "smallest_positions" | "rank_positions" | "true_positions")
  | ("fft" | "rfft" | "irfft" | "fft_stage" | "fft_mirror")
  // Products
  | ("matmul" | "conv" | "attention")
  // Effects
  | ("check_numerics" | "assert" | "print" | "print_gradient")
  // Loops and branches
  | ("cond" | "while" | "scan" | "repeat" | "empty" | "take_row" | "put_row")
  // Calls and custom derivatives
  | ("composite" | "checkpoint" | "custom_derivative" | "custom_linear" | "stop_gradient");

/** A table with entries for some kinds of op. */
export type ByKind<T> = { readonly [Kind in OpKind]?: T };

/** The entries of `table`, with their keys still known to be kinds. */
export const entriesByKind = <T>(table: ByKind<T>): [OpKind, T][] => Object.entries(table) as [OpKind, T][];
