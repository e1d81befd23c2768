// Finish: train the default recipe, then give the report and the command that predicts.

import { call, withToken } from "./api.js";
import { $, draw, plural, toast } from "./dom.js";
import { store, take } from "./store.js";

function render() {
  const { training: { status, lines, share, command }, labelled, classes, file } = store.state;
  const used = classes.filter(({ count }) => count).length, isRunning = status === "running";
  $("training-about").textContent = used < 2
    ? "Label images of two classes or more first."
    : `It learns from the ${plural(labelled, "label")} in ${file}, and from the images that have none.`;
  $("train").disabled = isRunning || used < 2 || store.unsaved.length > 0;
  $("training-share").hidden = !isRunning;
  if (share === null) $("training-share").removeAttribute("value");
  else $("training-share").value = share;
  $("training-lines").className = status === "failed" ? "bad" : "";
  draw($("training-lines"), lines, () => [lines.join("\n")]);
  $("trained").hidden = status !== "done";
  draw($("command"), command, () => [command]);
}

async function train() {
  if ($("train").disabled) return;
  try {
    take(await call("train"));
  } catch (error) {
    toast(error.message);
  }
  render();
}

$("train").onclick = train;
$("report").href = withToken("report");

export default { render, press: (name) => name === "Enter" && Boolean(train()) };
