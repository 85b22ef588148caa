const escaped = (mark: string): string => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Written plainly, `__proto__` would set the prototype. */
function key(name: string): string {
  if (name === "__proto__") return `["${name}"]`;
  return /^[a-z]+$/i.test(name) ? name : literal(name);
}

/** Returns a JSON value as a JavaScript literal, which compresses better. It is safe inside a `<script>` element. */
export function literal(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(literal)}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value).replace(/[<\u2028\u2029]/g, escaped);
  return `{${Object.entries(value).map(([name, field]) => `${key(name)}:${literal(field)}`)}}`;
}
