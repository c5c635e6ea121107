// The Identify view: boxes and names on a photo, and a card for each face.

import { call, enrol, picture } from "./api.js";
import { ask, byId, count, doubt, element, hint, meter, nameInput, quietButton, toast } from "./dom.js";
import { suggestNames } from "./people.js";
import { Picker } from "./picker.js";

const ADVICE = byId("advice").textContent;
const caption = (face) => face.name ?? (face.decision === "unsure" ? "Unsure" : "Not recognised");
const picker = new Picker(byId("photo"), { onChange: identify, onFrame });

export default { enter: identify, leave: () => picker.stopCamera(), receive: (files) => picker.use(files[0]) };

async function identify() {
  const { file } = picker;
  if (!file && picker.live) return say("Looking", "Take the photo to name someone.");
  if (!file) return say("Who is in the photo?", ADVICE);
  try {
    const found = await call("POST", "identify", { form: { file } });
    if (picker.file !== file) return;
    const boxes = picker.drawBoxes(found, caption);
    say(summary(found.faces), "", ...found.faces.map((face, index) => card(file, found, index, boxes[index])));
  } catch (error) {
    if (picker.file === file) say("That did not work", error.message);
  }
}

async function onFrame(file) {
  try {
    const found = await call("POST", "identify", { form: { file } });
    if (!picker.live) return;
    picker.drawBoxes(found, caption);
    say(summary(found.faces), "Take the photo to name someone.");
  } catch (error) {
    if (picker.live) say("That did not work", error.message);
  }
}

function summary(faces) {
  const named = faces.filter((face) => face.name !== null).length;
  return faces.length ? `${count(faces.length, "face")}, ${named} recognised` : "No face found";
}

function say(heading, advice, ...cards) {
  // Screen readers announce every change, so a heading that still holds is left alone.
  if (byId("summary").textContent !== heading) byId("summary").textContent = heading;
  byId("advice").textContent = advice;
  byId("faces").replaceChildren(...cards);
}

function card(file, { faces, width }, index, box) {
  const face = faces[index];
  const normalise = quietButton("Normalise", `Normalise face ${index + 1}`, () => showNormalised(file, index, face, width));
  const title = element("div", { className: "title" }, element("h3", { dir: "auto" }, caption(face)), normalise);
  const details =
    face.decision === "unsure" ? [doubt(face)]
    : face.similarity < -0.99 ? [hint("No one is enrolled yet.")]
    : meter(face);
  const item = element(
    "li",
    { className: `card ${face.decision}` },
    picker.cutOut(face.box, width, 160),
    element("div", {}, title, ...details),
    face.decision === "different" && namingForm(file, index),
  );
  item.onpointerenter = () => box.classList.add("lit");
  item.onpointerleave = () => box.classList.remove("lit");
  return item;
}

function namingForm(file, index) {
  const name = nameInput({ placeholder: "Who is this?", ariaLabel: `Name for face ${index + 1}` });
  const form = element("form", {}, name, element("button", { className: "primary" }, "Enrol"));
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      const enrolment = await enrol(name.value, file, index);
      if (!enrolment) return;
      toast(`Enrolled ${enrolment.name}`);
      await Promise.all([identify(), suggestNames()]);
      byId("faces").children[index]?.querySelector("button").focus();
    } catch (error) {
      toast(error.message);
    }
  };
  return form;
}

async function showNormalised(file, index, face, width) {
  try {
    const generated = picture(await call("POST", "normalize", { form: { file, face: index } }), "The generated face");
    const figure = (image, text) => element("figure", {}, image, element("figcaption", { className: "hint" }, text));
    const original = figure(picker.cutOut(face.box, width, 400), "In the photo");
    const body = [
      element("div", { className: "pair" }, original, figure(generated, "Generated")),
      hint("This is a generated guess at a frontal view. It is not a photo, and mien makes no decision from it."),
    ];
    await ask({ title: "Normalised face", body, cancel: "Close" });
  } catch (error) {
    toast(error.message);
  }
}
