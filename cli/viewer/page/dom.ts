// Text reaches the page only as text nodes and attribute values: nothing here parses markup.

type Attributes = Readonly<Record<string, string | number>>;
type Child = Node | string;

function filled<T extends Element>(element: T, attributes: Attributes, children: readonly Child[]): T {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) element.append(child);
  return element;
}

export const html = <K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attributes: Attributes = {},
  children: Child[] = [],
) => filled(document.createElement(tag), attributes, children);

export const svg = <K extends keyof SVGElementTagNameMap>(
  tag: K,
  attributes: Attributes = {},
  children: Child[] = [],
) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function button(text: string, title: string, action: () => void): HTMLButtonElement {
  const element = html("button", { type: "button", title, "aria-label": title }, [text]);
  element.addEventListener("click", action);
  return element;
}

export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
