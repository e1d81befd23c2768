// One image that zooms and moves by wheel, click, drag, pinch and keys.

import { FULL, imageAddress, LARGE } from "./api.js";
import { element } from "./dom.js";

const MOST_ZOOM = 16, STEP = 1.6, KEPT = 12;
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const fetched = new Map();

/** Decoded ahead of its turn, so that it shows at once. */
export function preload(item) {
  const image = fetched.get(item.id) ?? element("img", { src: imageAddress(item, LARGE), draggable: false });
  fetched.delete(item.id);
  fetched.set(item.id, image);
  if (fetched.size > KEPT) fetched.delete(fetched.keys().next().value);
  image.decode().catch(() => fetched.delete(item.id));
  return image;
}

export class Viewer {
  #pointers = new Map();
  #hasMoved = false;

  constructor(frame) {
    this.frame = frame;
    frame.classList.add("viewer");
    frame.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.#zoom(STEP ** -Math.max(-1, Math.min(1, event.deltaY / 100)), this.#place(event));
    });
    frame.addEventListener("pointerdown", (event) => {
      frame.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, this.#place(event));
      this.#hasMoved = this.#pointers.size > 1;
    });
    frame.addEventListener("pointermove", (event) => this.#drag(event));
    frame.addEventListener("pointercancel", (event) => this.#pointers.delete(event.pointerId));
    frame.addEventListener("pointerup", (event) => {
      this.#pointers.delete(event.pointerId);
      if (!this.#hasMoved) this.#zoom(this.scale > 1 ? 0 : 3, this.#place(event));
    });
  }

  show(item) {
    Object.assign(this, { item, image: preload(item), scale: 1, x: 0, y: 0 });
    const caption = element("span", {}, item.file);
    this.image.decode().catch(() => caption.textContent = `${item.file} can't be shown.`);
    this.image.alt = item.file;
    this.frame.replaceChildren(this.image, caption);
    this.#move(0, 0);
  }

  /** Switch between the image and the heat map of its guess. */
  switchHeat() {
    const isPlain = !this.image.src.includes("&heat");
    const heat = () => element("img", { src: `${imageAddress(this.item, LARGE)}&heat`, draggable: false });
    const { item } = this, image = isPlain ? heat() : preload(item);
    return image.decode().then(() => {
      if (this.item !== item) return;
      this.image.replaceWith(Object.assign(image, { alt: item.file }));
      this.image = image;
      this.#move(0, 0);
    });
  }

  /** Whether it had a use for the key. */
  press(name) {
    const { clientWidth: width, clientHeight: height } = this.frame;
    if (name in ARROWS) this.#move(ARROWS[name][0] * width / 5, ARROWS[name][1] * height / 5);
    else if ("+=-".includes(name)) this.#zoom(name === "-" ? 1 / STEP : STEP, [width / 2, height / 2]);
    else return false;
    return true;
  }

  #place(event) {
    const box = this.frame.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  #drag(event) {
    const before = this.#pointers.get(event.pointerId), now = this.#place(event);
    const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    if (!before || (!this.#hasMoved && distance(before, now) < 4)) return;
    const other = [...this.#pointers.values()].find((place) => place !== before);
    if (other) this.#zoom(distance(now, other) / distance(before, other), other);
    else this.#move(now[0] - before[0], now[1] - before[1]);
    this.#pointers.set(event.pointerId, now);
    this.#hasMoved = true;
  }

  #zoom(factor, [x, y]) {
    if (!this.image) return;
    const scale = Math.max(1, Math.min(MOST_ZOOM, this.scale * factor)), growth = scale / this.scale;
    const isShrunk = Math.max(this.image.naturalWidth, this.image.naturalHeight) === LARGE;
    if (scale > 1 && isShrunk && !this.image.src.includes("&heat")) {
      this.image.src = imageAddress(this.item, FULL);
    }
    this.scale = scale;
    this.#move((x - this.x) * (1 - growth), (y - this.y) * (1 - growth));
  }

  #move(right, down) {
    this.x = Math.min(0, Math.max(this.frame.clientWidth * (1 - this.scale), this.x + right));
    this.y = Math.min(0, Math.max(this.frame.clientHeight * (1 - this.scale), this.y + down));
    this.image.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
  }
}

export const enlarged = new Viewer(document.getElementById("zoom-viewer"));

export function enlarge(item) {
  document.getElementById("zoom").showModal();
  enlarged.show(item);
}
