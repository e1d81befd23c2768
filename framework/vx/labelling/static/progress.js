// Progress: the counts by class, and the estimate as labels are added.

import { $, draw, element, percent, plural } from "./dom.js";
import { store } from "./store.js";

const WIDTH = 520, HEIGHT = 190, LEFT = 54, BOTTOM = 160, TOP = 12;
const WIDE = 0.2, FEW = 5;

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

function chart(history) {
  const first = history[0].judged, last = history.at(-1).judged;
  const x = (judged) => LEFT + (WIDTH - LEFT - 16) * (judged - first) / (last - first);
  const y = (share) => BOTTOM - (BOTTOM - TOP) * share;
  const points = (field) => history.map((each) => `${x(each.judged)},${y(each.first[field])}`);
  const drawing = shape("svg", {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    role: "img",
    "aria-label": "Estimate by labels",
  });
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    drawing.append(
      shape("line", { x1: LEFT, x2: WIDTH - 16, y1: y(share), y2: y(share) }),
      shape("text", { x: LEFT - 6, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
    );
  }
  drawing.append(
    shape("polygon", { points: [...points("low"), ...points("high").reverse()].join(" ") }),
    shape("polyline", { points: points("value").join(" ") }),
    shape("text", { x: LEFT, y: BOTTOM + 18 }, `${first} labels`),
    shape("text", { x: WIDTH - 16, y: BOTTOM + 18, "text-anchor": "end" }, `${last} labels`),
  );
  return drawing;
}

function advice({ first, judged }, history) {
  const earlier = history.findLast((each) => each.judged <= judged / 2);
  if (first.high - first.low > WIDE) {
    return "The labels are too few to say how good the model is. Go on.";
  }
  if (!earlier) {
    return "Stop when the lower end is good enough for your job, or when more labels no longer raise it.";
  }
  const gain = Math.round(100 * (first.value - earlier.first.value));
  if (gain < 2) return "The later half of the labels added little, so you could stop here.";
  return `The later half of the labels added ${gain} points, so more should help.`;
}

function drawEstimate({ estimates, history }) {
  const title = element("h2", {}, "What to expect on new images");
  if (!estimates) {
    return [title, element("p", { className: "soft" }, "This needs ten labels of your own, in two classes.")];
  }
  const score = (name, { value, low, high }) =>
    element(
      "div",
      {},
      name,
      element("b", {}, percent(value)),
      element("span", { className: "soft" }, `${percent(low)} to ${percent(high)}`),
    );
  const method = `The 95% intervals are from ${plural(estimates.judged, "label")} that you gave unaided. ` +
    "Guesses that you accepted train the model too, but can't judge it.";
  return [
    title,
    element(
      "div",
      { className: "scores" },
      score(estimates.titles[0], estimates.first),
      score(estimates.titles[1], estimates.second),
    ),
    element("p", {}, advice(estimates, history)),
    history.length > 1 && chart(history),
    element("p", { className: "soft" }, method),
  ];
}

function drawCounts(classes) {
  const max = Math.max(1, ...classes.map(({ count }) => count));
  const row = (tag, ...cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return [
    row("th", "Class", "Labels", "Guessed", ""),
    ...classes.map(({ name, count, guessed }) =>
      row(
        "td",
        name,
        element("span", { className: count < FEW ? "bad" : "" }, count),
        guessed,
        element("progress", { max, value: count }),
      )
    ),
  ];
}

export default {
  render() {
    const { estimates, history, classes } = store.state;
    draw($("estimate"), [estimates, history], () => drawEstimate(store.state));
    draw($("counts"), classes, () => drawCounts(classes));
  },
};
