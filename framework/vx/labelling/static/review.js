// Review: what `vx audit` finds, one problem at a time, each with a key that fixes it.

import { call, imageAddress, LARGE } from "./api.js";
import { $, draw, element, key, percent, switched, toast } from "./dom.js";
import { changeOf, decide, entryOf, store } from "./store.js";
import { enlarge } from "./viewer.js";

const GROUPS = ["conflicting_labels", "leaks", "exact_duplicates", "near_duplicates"];
const RETRY_MS = 500;

let found = null, problems = [], isLoading = false;

async function load() {
  isLoading = true;
  try {
    const answer = await call("review");
    if (answer.is_current && !store.unsaved.length) [found, problems] = [answer, answer.problems];
  } catch (error) {
    toast(error.message);
  }
  if (!found) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  isLoading = false;
  if (!$("review-screen").hidden) render();
}

/** A problem as it stands after other fixes, or null if those have solved it. */
function remainder(problem, fixed) {
  const updated = problem.items.map((item) => ({ ...item, entry: fixed.get(item.file) ?? item.entry }));
  const items = updated.filter(({ entry }) => entry.review !== "excluded");
  return items.length >= (GROUPS.includes(problem.kind) ? 2 : 1) ? { ...problem, items } : null;
}

function fix(cells, text) {
  const problem = problems.shift();
  const changes = problem.items.map((item, position) => changeOf(item, cells(entryOf(item), position)));
  const later = problems, fixed = new Map(changes.map(({ file, after }) => [file, after]));
  problems = later.map((each) => remainder(each, fixed)).filter(Boolean);
  if (!problems.length) found = null; // The fixes may have brought more to light.
  decide({ changes, text: `${problem.items[0].file} ${text}`, problems: [problem, ...later] });
}

const keep = () => fix(() => ({ review: "kept" }), "was kept");
const exclude = () => fix(() => ({ review: "excluded" }), "was left out");
const keepFirst = () => fix((_, position) => ({ review: position ? "excluded" : "kept" }), "was kept alone");

function pick(name) {
  if (problems.length) {
    give(store.state.has_tags ? switched(entryOf(problems[0].items[0]).label, name) : name);
  }
}

function give(label) {
  // If a model's doubt changes a label, the estimate goes on using the one that was given unaided.
  const isPrompted = problems[0].kind === "wrong_labels";
  const source = (entry) => entry.source || (isPrompted && label !== entry.label ? `was ${entry.label}` : "");
  fix((entry) => ({ label, source: source(entry), review: "kept" }), `is ${label}`);
}

/** Each is a key, its name, a title and an action. */
function fixes({ kind, suggested, items }) {
  const kept = [" ", "Space", "Keep", keep], left = ["Delete", "Del", "Leave out", exclude];
  if (kind === "wrong_labels") {
    return [["Enter", "Enter", `Change to ${suggested}`, () => give(suggested)], kept];
  }
  if (kind === "conflicting_labels") {
    const { label } = items.map(entryOf).find(({ label }) => label) ?? {};
    return [["Enter", "Enter", `Call them all ${label}`, () => give(label)], kept, left];
  }
  if (kind === "exact_duplicates") return [["Enter", "Enter", "Keep only the first", keepFirst], kept];
  if (GROUPS.includes(kind)) {
    return [["Enter", "Enter", "Keep all", keep], ["Delete", "Del", "Keep only the first", keepFirst]];
  }
  // With few labels, a valid image can be unlike them all.
  if (kind === "no_class") return [["Enter", "Enter", "Keep", keep], left];
  return [["Enter", "Enter", "Leave out", exclude], kept];
}

function evidence(item, { kind, reason, suggested, confidence }) {
  const picture = { src: imageAddress(item, LARGE), alt: item.file, onclick: () => enlarge(item) };
  return element(
    "figure",
    {},
    kind === "unreadable" ? element("p", { className: "message bad" }, reason) : element("img", picture),
    element(
      "figcaption",
      {},
      element("b", {}, entryOf(item).label || "no label"),
      suggested && element("span", { className: "bad" }, ` looks like ${suggested} (${percent(confidence)})`),
      element("div", { className: "soft" }, item.file),
    ),
  );
}

function drawProblem(problem) {
  if (problem) {
    const { title, advice } = found.kinds[problem.kind];
    const pictures = element(
      "div",
      { className: "evidence" },
      ...problem.items.map((item) => evidence(item, problem)),
    );
    return [element("h2", {}, title), element("p", { className: "soft" }, advice), pictures];
  }
  const text = found ? "There is nothing to review" : "Looking for problems…";
  const why = !found && store.state.model.doing && "This starts once the model has seen every image.";
  return [
    element(
      "div",
      { className: "message" },
      element("h2", {}, text),
      element("p", { className: "soft" }, why),
    ),
  ];
}

function render() {
  if (!found && !isLoading) load();
  const [problem] = problems, kinds = Object.groupBy(problems, ({ kind }) => kind);
  const jump = (kind) => {
    problems = [...kinds[kind], ...problems.filter((each) => each.kind !== kind)];
    render();
  };
  const chip = ([kind, { title }]) => {
    const properties = { className: kind === problem.kind ? "primary" : "", onclick: () => jump(kind) };
    return kinds[kind] && element("button", properties, `${title}: ${kinds[kind].length}`);
  };
  draw($("kinds"), [problems.length, problem], () => problem ? Object.entries(found.kinds).map(chip) : []);
  draw($("problem"), [problem, Boolean(found), store.state.model.doing], () => drawProblem(problem));
  const button = ([, name, title, onclick], position) =>
    element("button", { className: position ? "" : "primary", onclick }, `${title} `, key(name));
  draw($("fixes"), problem, () => problem ? fixes(problem).map(button) : []);
}

function press(name) {
  if (!problems.length) return false;
  const actions = Object.fromEntries(fixes(problems[0]).map(([pressed, , , action]) => [pressed, action]));
  const action = "+=".includes(name) ? () => enlarge(problems[0].items[0]) : actions[name];
  (name === " " ? keep : action)?.();
  return Boolean(action) || name === " ";
}

function forget() {
  [found, problems] = [null, []];
}

store.addEventListener(
  "undo",
  ({ detail }) => found && detail.problems ? problems = [...detail.problems] : forget(),
);
for (const name of ["redo", "rename"]) store.addEventListener(name, forget);

export default { render, pick, press, chosen: () => problems[0]?.suggested, leave: forget };
