const escaped = (mark: string): string => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Written plainly, `__proto__` would set the prototype. */
const key = (name: string): string =>
  name === "__proto__" ? `["${name}"]` : /^[a-z]+$/i.test(name) ? name : literal(name);

/** JavaScript for a value that JSON could hold, safe inside a `<script>` element too. It compresses better than JSON. */
export function literal(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(literal)}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value).replace(/[<\u2028\u2029]/g, escaped);
  return `{${Object.entries(value).map(([name, field]) => `${key(name)}:${literal(field)}`)}}`;
}
