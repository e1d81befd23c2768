// What the server last said, and the decisions that it hasn't yet saved.
// Those wait in the browser's storage, so they outlive a reload or a lost connection.

import { call } from "./api.js";
import { plural, tagsIn, toast } from "./dom.js";

const POLL_MS = 700;

export const store = Object.assign(new EventTarget(), {
  state: null,
  unsaved: [],
  done: [],
  undone: [],
  fault: "",
  showing: () => [],
});

let isSending = false, noticesSeen, serial = 0;

const announce = (name = "change", detail = null) => store.dispatchEvent(new CustomEvent(name, { detail }));
const prefix = () => `vx ${store.state.dataset} `;

/** An image's row as it will be once everything is saved. */
export function entryOf(item) {
  const changes = store.unsaved.flatMap((action) => action.changes);
  return changes.findLast((change) => change.file === item.file)?.after ?? item.entry;
}

export function changeOf(item, cells) {
  const before = entryOf(item);
  return { file: item.file, before, after: { ...before, ...cells } };
}

/** Whether a guess may still be shown. After a rename, the model takes a moment to learn the new name. */
export function isCurrent(guess) {
  const isRenaming = store.unsaved.some(({ renamed }) => renamed?.[0]);
  const names = store.state.has_tags ? tagsIn(guess) : [guess];
  return !isRenaming && names.every((name) => store.state.classes.some((each) => each.name === name));
}

/** `action` has `changes`, a `text` that says what it does, and perhaps `renamed` and `items`. */
export function decide(action) {
  store.done.push(action);
  store.undone = [];
  submit(action);
}

export function undo() {
  const action = store.done.pop();
  if (!action) return;
  store.undone.push(action);
  const changes = action.changes.map(({ file, before, after }) => ({ file, before: after, after: before }));
  submit({ changes, renamed: action.renamed?.toReversed() });
  toast(`Undone: ${action.text}`);
  announce("undo", action);
}

export function redo() {
  const action = store.undone.pop();
  if (!action) return;
  store.done.push(action);
  submit(action);
  toast(`Redone: ${action.text}`);
  announce("redo", action);
}

function submit({ changes, renamed }) {
  const id = `${prefix()}${Date.now()} ${String(serial++).padStart(9, "0")} ${Math.random()}`;
  store.unsaved.push({ id, changes, renamed });
  withStorage((storage) => storage.setItem(id, JSON.stringify({ changes, renamed })));
  if (renamed?.[0] && renamed[1]) announce("rename");
  announce();
  send();
}

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // It is full or off. The page still warns before it closes with anything unsaved.
  }
}

function adoptUnsaved(storage) {
  const left = Object.keys(storage).filter((id) => id.startsWith(prefix())).sort();
  store.unsaved = left.map((id) => ({ id, ...JSON.parse(storage.getItem(id)) }));
}

async function send() {
  if (isSending) return;
  isSending = true;
  while (store.unsaved.length) {
    const { id, changes, renamed } = store.unsaved[0];
    try {
      const { refused, state } = await call("decide", { changes, renamed });
      if (refused.length) {
        const { file, entry } = refused[0];
        toast(
          `Not changed, since ${
            plural(refused.length, "label")
          } changed elsewhere: ${file} is "${entry.label}".`,
          8,
        );
      }
      take(state);
    } catch (error) {
      if (!error.isFinal) {
        store.fault = error.message;
        break;
      }
      toast(`Not saved: ${error.message}`, 8);
    }
    store.unsaved.shift();
    withStorage((storage) => storage.removeItem(id));
    store.fault = "";
    announce();
  }
  isSending = false;
  announce();
}

export function take(state) {
  if (store.state && state.version < store.state.version) return; // It was overtaken by a save.
  store.state = state;
  for (const notice of state.notices.slice(noticesSeen ?? Infinity)) toast(notice, 12);
  noticesSeen = state.notices.length;
}

export async function poll() {
  try {
    const isFirst = !store.state;
    take(await call("state", { showing: store.showing().map((item) => item.file) }));
    if (isFirst) withStorage(adoptUnsaved);
    if (!store.unsaved.length) store.fault = "";
    send();
  } catch (error) {
    store.fault = error.message;
    announce();
  }
  setTimeout(poll, POLL_MS);
}
