/** The bytes of a version 1.0 .npy file with any header, true or not. `data` is a typed array. */
export function npyBytes(descr, shape, data, { fortran = false } = {}) {
  const tuple = `(${shape.map((size) => `${size},`).join(" ")})`;
  const header = `{'descr': '${descr}', 'fortran_order': ${fortran ? "True" : "False"}, 'shape': ${tuple}, }\n`;
  const length = Buffer.from(Uint16Array.of(header.length).buffer);
  return Buffer.concat([
    Buffer.from("\x93NUMPY\x01\x00", "latin1"),
    length,
    Buffer.from(header),
    Buffer.from(data.buffer),
  ]);
}
