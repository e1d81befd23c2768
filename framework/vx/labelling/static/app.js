// The frame around the screens, and the keyboard.

import { classWithKey, drawClasses, isTyping, whenPicked } from "./classes.js";
import confirm from "./confirm.js";
import { $, draw, element, percent, plural } from "./dom.js";
import finish from "./finish.js";
import label from "./label.js";
import progress from "./progress.js";
import review from "./review.js";
import { poll, redo, store, undo } from "./store.js";
import { enlarged } from "./viewer.js";

const SCREENS = { label, confirm, review, progress, finish };
const NAMES = Object.keys(SCREENS);
let current = "label";

function render() {
  const { state, unsaved, fault } = store, screen = SCREENS[current];
  const failure = fault && unsaved.length
    ? `Not saved: ${plural(unsaved.length, "decision")}. ${fault}`
    : fault;
  const faults = [failure, ...(state?.faults ?? []).filter((text) => text !== fault)].filter(Boolean);
  draw($("faults"), faults, () => faults.map((text) => element("p", {}, text)));
  if (!state) return;
  $("saving").textContent = unsaved.length ? (fault ? "Not saved" : "Saving…") : "Saved";
  $("saving").className = unsaved.length ? (fault ? "bad" : "soft") : "good";
  $("undo").disabled = !store.done.length;
  $("redo").disabled = !store.undone.length;
  $("folder").textContent = state.folder;
  document.title = `${state.folder} · vx label`;
  for (const name of NAMES) $(`${name}-screen`).hidden = name !== current;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${current}` ? "page" : null;
  }
  $("classes").hidden = !screen.pick;
  screen.render();
  drawClasses(screen.chosen?.());
  drawFooter(state);
}

function drawFooter({ labelled, total, estimates, model }) {
  let summary = `${labelled.toLocaleString("en")} of ${plural(total, "image")} labelled`;
  if (estimates) {
    const { value, low, high } = estimates.first;
    summary += ` · estimated ${estimates.titles[0].replace("Acc", "acc")} ${percent(value)} (${
      percent(low)
    } to ${percent(high)})`;
  }
  $("summary").textContent = summary;
  const share = model.embedded && model.embedded < total ? `: ${percent(model.embedded / total)}` : "…";
  $("model").textContent = model.doing && model.doing + share;
}

function go(name) {
  if (name !== current) SCREENS[current].leave?.();
  current = NAMES.includes(name) ? name : "label";
  history.replaceState(null, "", `#${current}`);
  render();
}

/** Whether the key had a use. */
function press(event) {
  const { key, target } = event, screen = SCREENS[current];
  if ((event.ctrlKey || event.metaKey) && !event.altKey) {
    const action = { z: event.shiftKey ? redo : undo, y: redo }[key.toLowerCase()];
    action?.();
    return Boolean(action);
  }
  // By its place on the keyboard, since Shift and some layouts change what a digit's key types.
  const isPlain = !event.altKey && !event.getModifierState("AltGraph") && key.length === 1;
  const digit = isPlain && /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
  if (digit && screen.pick) {
    const name = classWithKey(event.shiftKey ? `Shift+${digit}` : digit);
    if (name && !event.repeat) screen.pick(name);
    if (name || !event.shiftKey) return true;
  }
  if ((key === "Enter" || key === " ") && target.closest("button, a")) return false;
  if (event.repeat && ["Enter", " ", "Delete"].includes(key)) return true;
  if (screen.press?.(key)) return true;
  if (key === "Backspace") undo();
  else if (key === "?") $("keys").showModal();
  else if (key === "[" || key === "]") {
    go(NAMES.at((NAMES.indexOf(current) + (key === "]" ? 1 : -1)) % NAMES.length));
  } else {
    if (screen.pick && /^(\p{L}|\/|Process|Dead)$/u.test(key)) $("search").focus();
    return key === "/";
  }
  return true;
}

addEventListener("keydown", (event) => {
  if ($("zoom").open) enlarged.press(event.key);
  if (!store.state || event.target.closest("input, dialog")) return;
  if (press(event)) event.preventDefault();
});
// After a click, Enter and Space belong to the screen again, and not to the button.
addEventListener("click", (event) => event.detail && event.target.closest("button, a")?.blur());
addEventListener(
  "beforeunload",
  (event) => (store.unsaved.length || isTyping() || label.isHalfDone()) && event.preventDefault(),
);
addEventListener("hashchange", () => {
  document.activeElement.blur();
  go(location.hash.slice(1));
});

$("undo").onclick = undo;
$("redo").onclick = redo;
$("help").onclick = () => $("keys").showModal();
whenPicked((name) => SCREENS[current].pick?.(name));
store.showing = label.showing;
for (const name of ["change", "undo", "redo"]) store.addEventListener(name, render);
go(location.hash.slice(1));
poll();
