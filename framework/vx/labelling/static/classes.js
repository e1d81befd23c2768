// The list of classes: searching, picking, adding, renaming and merging.

import { call } from "./api.js";
import { $, draw, element, key, tagsIn, toast } from "./dom.js";
import { decide, store } from "./store.js";

const search = $("search");
let pick = () => {}, marked = -1, suggested = null;

const tidy = (text) => text.normalize("NFC").trim().replace(/\s+/g, " ");
// As on the server, 'A' and 'a' are two classes, but 'Rose' and 'rose' are one.
const loosely = (name) => name.length > 1 ? name.toLowerCase() : name;
const named = (text) => store.state.classes.find(({ name }) => loosely(name) === loosely(text));

export const classWithKey = (name) => store.state.classes.find((each) => each.key === name)?.name;
export const isTyping = () => tidy(search.value) !== "";
export const whenPicked = (action) => pick = action;

function matches() {
  const text = tidy(search.value).toLowerCase();
  const place = ({ name }) => name.toLowerCase().indexOf(text);
  return store.state.classes.filter((each) => place(each) >= 0).sort((a, b) => place(a) - place(b));
}

function choose(name) {
  if (name.includes(";") && !named(name)) return toast("A name can't hold a semicolon, which joins tags.");
  search.value = "";
  search.blur();
  marked = -1;
  pick(name);
  drawClasses(suggested);
}

export function drawClasses(chosen) {
  suggested = chosen;
  const text = tidy(search.value), shown = matches(), isNew = text && !named(text);
  const own = store.state.has_tags ? tagsIn(chosen) : [chosen];
  const highlighted = text || marked >= 0 ? [(shown[marked] ?? named(text))?.name] : own;
  const row = ({ name, key: shortcut, count }) =>
    element(
      "div",
      { className: highlighted.includes(name) ? "class chosen" : "class" },
      element(
        "button",
        { className: "pick", onclick: () => choose(name) },
        shortcut && key(shortcut.replace("Shift+", "⇧")),
        element("span", { className: "name" }, name),
        element("span", { className: "soft" }, count),
      ),
      element("button", {
        className: "edit",
        ariaLabel: `Rename or merge ${name}`,
        onclick: () => rename(name),
      }, "✎"),
    );
  const counted = shown.map(({ name, key, count }) => [name, key, count]);
  draw($("class-list"), [counted, highlighted, isNew && text], () => [
    ...shown.map(row),
    isNew && element("button", { onclick: () => choose(text) }, `New class "${text}"`),
    !text && !shown.length &&
    element("p", { className: "soft" }, "Each class that you type gets a number key."),
  ]);
}

export function addClass(name) {
  if (!named(name)) decide({ changes: [], renamed: ["", name], text: `the class ${name}` });
}

function rename(old) {
  $("rename-title").textContent = `Rename or merge ${old}`;
  $("rename-name").value = old;
  $("rename").returnValue = "";
  $("rename").showModal();
  $("rename-name").select();
  $("rename").onclose = async () => {
    const typed = tidy($("rename-name").value), other = named(typed)?.name;
    const name = other && other !== old ? other : typed;
    document.activeElement.blur();
    if ($("rename").returnValue !== "rename" || name === old) return;
    if (store.unsaved.length) return toast("Some labels aren't saved yet. Try again when they are.");
    try {
      const { changes } = await call("renaming", { old, new: name });
      if (changes.length && !name) return toast(`${old} has labels. Merge it into another class instead.`);
      if (name.includes(";")) return toast("A name can't hold a semicolon, which joins tags.");
      decide({ changes, renamed: [old, name], text: `${old} became ${name || "nothing"}` });
    } catch (error) {
      toast(`Not renamed. ${error.message}`, 8);
    }
  };
}

search.addEventListener("input", () => {
  marked = -1;
  drawClasses(suggested);
});

search.addEventListener("keydown", (event) => {
  const text = tidy(search.value), shown = matches();
  if (event.isComposing) return;
  if (event.key === "Enter") {
    // Nothing but what was typed, or picked with the arrows.
    const name = (shown[marked] ?? named(text))?.name ?? text;
    if (name) choose(name);
  } else if (event.key === "Tab" && text) {
    search.value = (shown[marked] ?? named(text) ?? shown[0])?.name ?? text;
    marked = -1;
  } else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    marked = Math.max(-1, Math.min(shown.length - 1, marked + (event.key === "ArrowDown" ? 1 : -1)));
  } else if (event.key === "Escape") {
    search.value = "";
    search.blur();
  } else return;
  event.preventDefault();
  drawClasses(suggested);
});
