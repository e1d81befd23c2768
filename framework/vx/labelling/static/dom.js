// Building the page. Text only ever becomes text nodes, so a name can't turn into markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

export const key = (name) => element("kbd", {}, name);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const drawn = new WeakMap();

/** Draw again only if the content has changed, so that no click or focus is lost to a refresh. */
export function draw(parent, content, children) {
  const signature = JSON.stringify(content);
  if (drawn.get(parent) !== signature) parent.replaceChildren(...children().filter(Boolean));
  drawn.set(parent, signature);
}

let toastTimer;

export function toast(text, seconds = 2.5) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("toast").hidden = true, 1000 * seconds);
}

export const NO_TAGS = "(none)";
export const tagsIn = (label) => label && label !== NO_TAGS ? label.split(";") : [];

export function switched(label, tag) {
  const tags = tagsIn(label);
  return (tags.includes(tag) ? tags.filter((each) => each !== tag) : [...tags, tag].sort()).join(";") ||
    NO_TAGS;
}
