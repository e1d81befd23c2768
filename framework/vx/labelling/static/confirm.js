// Confirm: a grid of what the model puts in one class, or of the images most like one.

import { call, imageAddress, SMALL } from "./api.js";
import { addClass } from "./classes.js";
import { $, draw, element, key, plural, switched, toast } from "./dom.js";
import { changeOf, decide, store } from "./store.js";
import { enlarge } from "./viewer.js";

// `page` has `tiles` and a `label`, or else the `example` that they resemble. It is null until one is loaded.
let page = null, wanted = null, isLoading = false, focus = -1, pointed = -1;

// Only an image that has been on the screen can be accepted. The others come again.
const seen = new WeakSet();
const watcher = new IntersectionObserver((sightings) => {
  for (const { target, intersectionRatio } of sightings) if (intersectionRatio >= 0.6) seen.add(target);
  if (page) render();
}, { threshold: 0.6 });
const seenTiles = () => (page?.tiles ?? []).filter((_, position) => seen.has($("grid").children[position]));

async function load(name, body, make) {
  isLoading = true;
  try {
    page = make(await call(name, body));
    focus = pointed = -1;
    $("grid").scrollTop = 0;
  } catch (error) {
    toast(error.message, 5);
  }
  isLoading = false;
  if (page) render();
}

export async function showSimilar(example) {
  page = null;
  await load("similar", { file: example.file }, ({ items }) => {
    const tiles = [example, ...items].map((item) => ({ item, isOn: item === example }));
    return { example, tiles };
  });
  if (page) location.hash = "confirm";
}

/** It waits for the model to learn from the last page. */
function loadClass() {
  const { classes, model, version } = store.state, ready = classes.filter(({ guessed }) => guessed);
  if (isLoading || store.unsaved.length || model.version < version || !ready.length) return;
  const start = classes.findIndex(({ name }) => name === wanted);
  const name = (ready.find((each) => classes.indexOf(each) >= start) ?? ready[0]).name;
  load(
    "grid",
    { label: name },
    ({ label, items }) => ({ name, label, tiles: items.map((item) => ({ item, isOn: true })) }),
  );
}

function nextClass() {
  const { classes } = store.state, now = classes.findIndex(({ name }) => name === page?.name);
  wanted = classes[(now + 1) % classes.length]?.name;
  page = null;
  render();
}

function drawTile(tile, position) {
  const zoom = (event) => {
    event.stopPropagation();
    enlarge(tile.item);
  };
  const node = element(
    "div",
    { role: "option", title: tile.item.file, onclick: () => toggle(position) },
    element("img", { src: imageAddress(tile.item, SMALL), alt: tile.item.file, draggable: false }),
    element("span", { className: "mark" }),
    element("button", { tabIndex: -1, ariaLabel: "Enlarge", onclick: zoom }, "+"),
  );
  node.onpointermove = ({ pointerType }) => pointed = pointerType === "mouse" ? position : -1;
  node.onpointerleave = () => pointed = -1;
  node.firstChild.onload = () => watcher.observe(node);
  return node;
}

function render() {
  if (!page) loadClass();
  const tiles = page?.tiles ?? [];
  draw($("grid"), tiles.map(({ item }) => item.file), () => tiles.map(drawTile));
  tiles.forEach(({ isOn, other }, position) => {
    const node = $("grid").children[position], isRefused = !isOn && !page.example;
    node.className = `tile${isRefused ? " refused" : ""}${position === focus ? " focused" : ""}`;
    node.ariaSelected = isOn;
    node.querySelector(".mark").textContent = isRefused ? other ?? "✕" : isOn ? "✓" : "";
  });
  const count = seenTiles().filter(({ isOn }) => isOn).length;
  const [title, hint] = describe(count);
  $("grid-title").textContent = title;
  $("grid-hint").textContent = hint;
  $("grid-next").hidden = !page;
  $("grid-accept").hidden = !page?.label;
  draw($("grid-accept"), count, () => [`Accept ${count} `, key("Enter")]);
}

function describe(count) {
  if (page?.example) {
    return [
      "More like this one",
      `Select those that belong with it, then give the ${plural(count, "image")} a class.`,
    ];
  }
  if (page) {
    return [
      `Are these all ${page.label}?`,
      "Deselect the wrong ones, or point at one and press its class's key.",
    ];
  }
  const { classes, model, version } = store.state;
  if (store.unsaved.length || isLoading || classes.some(({ guessed }) => guessed)) return ["Learning…", ""];
  const isBusy = model.doing || model.version < version;
  return [
    "Nothing to confirm",
    isBusy ? "The model is still at work." : "Label some images of each class first.",
  ];
}

function toggle(position) {
  focus = position;
  seen.add($("grid").children[position]);
  page.tiles[position] = { item: page.tiles[position].item, isOn: !page.tiles[position].isOn };
  render();
}

function accept() {
  const label = page?.label, tiles = seenTiles();
  if (!label || !tiles.length) return;
  const cells = ({ isOn, other }) =>
    isOn ? { label, source: "confirmed" } : { label: other ?? "", source: "corrected" };
  const changes = tiles.map((tile) => changeOf(tile.item, cells(tile))), shown = page;
  // The classes take turns, so that the model has seen more of each before its doubtful images come.
  const { classes } = store.state;
  wanted = classes[(classes.findIndex(({ name }) => name === shown.name) + 1) % classes.length].name;
  page = null;
  decide({ changes, text: `a grid of ${label}`, page: shown });
}

function pick(label) {
  if (page?.example) {
    // They may have other tags too, so then they go to the front of the queue.
    const cells = store.state.has_tags ? { source: "corrected" } : { label, source: "confirmed" };
    const shown = page, chosen = page.tiles.filter(({ isOn }) => isOn);
    const changes = chosen.map(({ item }) => changeOf(item, cells));
    [page, wanted] = [null, label];
    decide({ changes, text: `${plural(changes.length, "image")} as ${label}`, page: shown });
    location.hash = "label";
  } else if (page && Math.max(focus, pointed) >= 0) {
    if (pointed >= 0) focus = pointed;
    addClass(label);
    const { item, other: before } = page.tiles[focus];
    const other = store.state.has_tags ? switched(before ?? page.label, label) : label;
    page.tiles[focus] = { item, isOn: other === page.label, other };
  } else {
    addClass(label);
    [page, wanted] = [null, label];
  }
  render();
}

function press(name) {
  const columns = getComputedStyle($("grid")).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[name];
  const item = page?.tiles[focus]?.item;
  if (name === "Enter") accept();
  else if (name === ",") nextClass();
  else if (step && page?.tiles.length) {
    pointed = -1;
    focus = focus < 0 ? 0 : Math.max(0, Math.min(page.tiles.length - 1, focus + step));
    $("grid").children[focus].scrollIntoView({ block: "nearest" });
    render();
  } else if (item && name === " ") toggle(focus);
  else if (item && "+=".includes(name)) enlarge(item);
  else if (item && name === ".") showSimilar(item);
  else return false;
  return true;
}

$("grid-accept").onclick = accept;
$("grid-next").onclick = nextClass;
store.addEventListener("undo", ({ detail }) => page = detail.page ?? null);
for (const name of ["redo", "rename"]) store.addEventListener(name, () => page = null);

export default { render, pick, press, chosen: () => page?.label, leave: () => page = null };
