// A place to put a photo: chosen, dropped, pasted or taken with the camera. It also draws boxes over it.

import { call } from "./api.js";
import { byId, element, toast } from "./dom.js";

const LIVE_PAUSE_MS = 120;

export class Picker {
  /** The photo on show, if any. */
  file;
  #stream;

  /** `onChange` is called when `file` changes, and `onFrame`, if given, with each frame of the camera in turn. */
  constructor(home, { onChange, onFrame }) {
    home.append(byId("picker").content.cloneNode(true));
    const part = (selector) => home.querySelector(selector);
    Object.assign(this, { part, onChange, onFrame, stage: part(".stage"), image: part("img"), video: part("video") });

    const input = part("input");
    part(".choose").onclick = () => input.click();
    input.onchange = () => {
      this.use(input.files[0]);
      input.value = "";
    };
    part(".camera").hidden = !navigator.mediaDevices;
    part(".camera").onclick = async () => (this.#stream ? this.use(await this.#grab()) : this.#startCamera());
    part(".stop").onclick = () => this.stopCamera();
    this.stage.ondragover = () => this.stage.classList.add("dragged");
    this.stage.ondragleave = () => this.stage.classList.remove("dragged");
    this.stage.ondrop = (event) => {
      event.preventDefault();
      event.stopPropagation();
      this.stage.classList.remove("dragged");
      this.use(event.dataTransfer.files[0]);
    };
  }

  get live() {
    return Boolean(this.#stream);
  }

  async use(file) {
    if (!file) return;
    this.stopCamera();
    this.file = file;
    let shown = await this.#load(file);
    if (!shown && this.file === file) {
      // Browsers cannot show HEIC or TIFF, but the server can turn them into JPEG.
      const preview = await call("POST", "preview", { form: { file } }).catch(() => null);
      shown = preview && this.file === file && (await this.#load(preview));
    }
    if (this.file !== file) return;
    this.#show(shown && this.image, this.image.naturalWidth / this.image.naturalHeight);
    this.stage.ariaBusy = true;
    await this.onChange();
    this.stage.ariaBusy = false;
  }

  /** Draws a box for each face of a reply, and returns the boxes. */
  drawBoxes({ width, height, faces }, caption) {
    const boxes = faces.map((face) => {
      const [left, top, right, bottom] = face.box.map((edge, i) => (100 * edge) / (i % 2 ? height : width));
      const box = element("div", { className: `box ${face.decision}` }, element("span", { dir: "auto" }, caption(face)));
      box.classList.toggle("high", top < 10);
      box.classList.toggle("right", left > 75);
      box.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
      return box;
    });
    this.part(".boxes").replaceChildren(...boxes);
    return boxes;
  }

  /** A square cut around a box, which is in the pixels of a picture `width` wide. */
  cutOut([left, top, right, bottom], width, size) {
    const canvas = element("canvas", { width: size, height: size, ariaHidden: true });
    const scale = this.image.naturalWidth / width;
    const side = 1.2 * Math.max(right - left, bottom - top) * scale;
    const corner = [left + right, top + bottom].map((sum) => (sum * scale - side) / 2);
    if (scale) canvas.getContext("2d").drawImage(this.image, ...corner, side, side, 0, 0, size, size);
    return canvas;
  }

  stopCamera() {
    if (!this.#stream) return;
    for (const track of this.#stream.getTracks()) track.stop();
    this.#stream = undefined;
    this.#show(null);
    this.onChange();
  }

  async #startCamera() {
    let stream;
    try {
      stream = await navigator.mediaDevices.getUserMedia({ video: { width: { ideal: 1280 } } });
    } catch (error) {
      return toast(`The camera cannot be used: ${error.message}`);
    }
    this.stopCamera();
    this.file = undefined;
    this.video.srcObject = this.#stream = stream;
    await this.video.play();
    if (!this.stage.offsetParent) this.stopCamera(); // The user has moved to another view meanwhile.
    if (this.#stream !== stream) return;
    this.#show(this.video, this.video.videoWidth / this.video.videoHeight);
    this.onChange();
    while (this.onFrame && this.#stream === stream) {
      if (!document.hidden) await this.onFrame(await this.#grab());
      await new Promise((resolve) => setTimeout(resolve, LIVE_PAUSE_MS));
    }
  }

  async #grab() {
    const canvas = element("canvas", { width: this.video.videoWidth, height: this.video.videoHeight });
    canvas.getContext("2d").drawImage(this.video, 0, 0);
    const blob = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
    return new File([blob], "camera.jpg");
  }

  #load(blob) {
    URL.revokeObjectURL(this.image.src);
    this.image.src = URL.createObjectURL(blob);
    return this.image.decode().then(
      () => true,
      () => false,
    );
  }

  #show(shown, ratio) {
    for (const each of [this.image, this.video]) each.hidden = each !== shown;
    this.part(".frame").hidden = !shown;
    this.part(".frame").style.setProperty("--ratio", ratio);
    this.part(".invitation").hidden = Boolean(shown);
    this.part(".boxes").replaceChildren();
    this.part(".camera").textContent = this.live ? "Take the photo" : "Use the camera";
    this.part(".stop").hidden = !this.live;
  }
}
