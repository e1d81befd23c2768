// Label: one image at a time, the most useful first.

import { call } from "./api.js";
import { addClass, isTyping } from "./classes.js";
import { showSimilar } from "./confirm.js";
import { $, draw, key, NO_TAGS, percent, plural, switched, tagsIn, toast } from "./dom.js";
import { changeOf, decide, entryOf, isCurrent, store } from "./store.js";
import { preload, Viewer } from "./viewer.js";

const AHEAD = 2; // These keep their turn, so that they are loaded when it comes.
const BLIND_EVERY = 5;

const viewer = new Viewer($("viewer"));
let lineup = [], isBlind = false;
let ticked = null; // With tags: the label so far, once a key has changed it.
// How many labels in a row have leant on guesses. While that goes on, the corrections among them are no fair
// sample either, and only the images that come with no guess can judge the model.
let leaning = 0;

const isOpen = ({ label, review }) => !label && review !== "skipped" && review !== "excluded";
const guess = () =>
  isBlind || lineup[0]?.entry.source || !isCurrent(lineup[0]?.guess) ? null : lineup[0]?.guess;

function refresh() {
  const { queue, showing } = store.state, before = lineup[0];
  const news = new Map([...showing, ...queue].map((item) => [item.file, item]));
  // A guess that is on the screen stays, since Enter may be on its way.
  const update = (item, turn) => {
    const { entry, guess, confidence } = news.get(item.file) ?? item;
    if (turn === 0 && (isTyping() || ticked)) return item; // If another tab labels it, the server says so.
    return turn === 0 && item.guess && isCurrent(item.guess)
      ? { ...item, entry }
      : { ...item, entry, guess, confidence };
  };
  const kept = lineup.slice(0, 1 + AHEAD).map(update);
  const fresh = queue.filter((item) => !kept.some(({ file }) => file === item.file));
  lineup = [...kept, ...fresh].filter((item) => isOpen(entryOf(item)));
  if (lineup[0]?.file !== before?.file) begin();
}

function begin() {
  ticked = null;
  isBlind = leaning > 0 && leaning % BLIND_EVERY === 0;
}

function render() {
  refresh();
  const [item] = lineup, { skipped, model, classes } = store.state;
  $("viewer").hidden = $("label-bar").hidden = !item;
  $("label-end").hidden = Boolean(item) || store.unsaved.length > 0;
  Object.assign($("again"), {
    hidden: !skipped,
    textContent: `Go back to the ${plural(skipped, "skipped image")}`,
  });
  if (!item) return;
  if (viewer.item?.file !== item.file) viewer.show(item);
  lineup.slice(1, 1 + AHEAD).forEach(preload);
  const offer = guess() && !ticked
    ? `${item.guess}? ${percent(item.confidence)}`
    : `Save ${ticked ?? NO_TAGS}`;
  $("accept").hidden = !guess() && !store.state.has_tags;
  $("why").hidden = !guess();
  $("no-guess").hidden = Boolean(guess());
  draw($("accept"), offer, () => [`${offer} `, key("Enter")]);
  let reason = "Guesses come once two classes have a label.";
  if (isBlind) reason = "No guess for this one, so that it can judge the model.";
  else if (item.entry.source) reason = "You turned down its guess for this one.";
  else if (classes.filter(({ count }) => count).length > 1) reason = model.doing ? "No guess yet." : "";
  $("no-guess").textContent = reason;
}

function settle(cells, text) {
  const item = lineup.shift();
  if (!item) return;
  begin();
  decide({ changes: [changeOf(item, cells)], text: `${item.file} ${text}`, item });
}

function pick(label) {
  if (!lineup.length) return;
  if (store.state.has_tags) {
    ticked = switched(ticked ?? guess(), label);
    addClass(label);
    return render();
  }
  let source = lineup[0].entry.source;
  if (leaning && guess()) source = label === guess() ? "confirmed" : "corrected";
  if (label === guess()) leaning = 0;
  if (leaning) leaning += 1;
  settle({ label, source }, `is ${label}`);
}

function accept() {
  // Somebody who is accepting guesses in rhythm mustn't save "no tags" by accident.
  if (store.state.has_tags && isBlind && !ticked && lineup.length) {
    ticked = NO_TAGS;
    toast("This one has no guess. Press Enter again if it has no tags.");
    return render();
  }
  const label = ticked ?? guess() ?? (store.state.has_tags && lineup.length ? NO_TAGS : null);
  if (!label) return;
  const isGuess = tagsIn(label).sort().join() === tagsIn(guess()).sort().join();
  let source = lineup[0].entry.source;
  if (guess()) source = isGuess ? "confirmed" : "corrected";
  if (guess() || leaning) leaning += 1;
  settle({ label, source }, `is ${label}`);
}

function why() {
  if (!guess()) return;
  toast("Drawing…", 30);
  viewer.switchHeat().then(() => toast("", 0), () => toast("There is no heat map for this image."));
}

const skip = () => settle({ review: "skipped" }, "was skipped");
const exclude = () => settle({ review: "excluded" }, "was left out");
const more = () => lineup.length && showSimilar(lineup[0]);

async function unskip() {
  try {
    const { items } = await call("skipped");
    decide({
      changes: items.map((item) => changeOf(item, { review: "" })),
      text: "going back to skipped images",
    });
  } catch (error) {
    toast(error.message);
  }
}

for (const [id, action] of Object.entries({ accept, skip, exclude, more, why, again: unskip })) {
  $(id).onclick = action;
}

store.addEventListener("undo", ({ detail: { item } }) => {
  if (item) lineup = [item, ...lineup.filter(({ file }) => file !== item.file)];
  begin();
});
store.addEventListener("rename", begin);

export default {
  render,
  pick,
  chosen: () => ticked ?? guess(),
  isHalfDone: () => ticked !== null,
  showing: () => lineup.slice(0, 1 + AHEAD),
  press(name) {
    const action = { "Enter": accept, " ": skip, "Delete": exclude, ".": more, ";": why }[name];
    action?.();
    return Boolean(action) || (lineup.length > 0 && viewer.press(name));
  },
};
