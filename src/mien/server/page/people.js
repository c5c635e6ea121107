// The People view: enrol, rename, merge and erase.

import { call, enrol, picture } from "./api.js";
import { ask, byId, count, element, field, hint, nameInput, quietButton, toast } from "./dom.js";

const PAGE = 24;
let latestListing = 0;

byId("search").oninput = () => list();
byId("more").onclick = () => list(byId("roster").children.length);
byId("enrol").onclick = () => enrolPerson();

export default { enter: list, leave() {}, receive: enrolPerson };

export async function suggestNames() {
  const { people } = await call("GET", "people");
  byId("names").replaceChildren(...people.map(({ name }) => element("option", { value: name })));
}

async function list(offset = 0) {
  const listing = ++latestListing;
  const search = byId("search").value;
  try {
    const { total, people } = await call("GET", "people", { query: { search, offset, limit: PAGE } });
    if (listing !== latestListing) return;
    byId("headcount").textContent = total || search ? count(total, "person", "people") : "No one is enrolled yet";
    byId("roster")[offset ? "append" : "replaceChildren"](...people.map(card));
    byId("more").hidden = offset + PAGE >= total;
  } catch (error) {
    toast(error.message);
  }
}

async function changed() {
  await Promise.all([list(), suggestNames()]);
  if (document.activeElement === document.body) byId("headcount").focus();
}

/** Stored faces are fetched one after another, so that a long list never fills the server's queue. */
let lastFetch = Promise.resolve();

function storedFace(id, alt) {
  const fetched = lastFetch.then(() => call("GET", `faces/${id}`));
  lastFetch = fetched.catch(() => {});
  return picture(fetched, alt);
}

function card(person) {
  const { name, face_ids: faces } = person;
  const actions = Object.entries({ Photos: managePhotos, Rename: rename, Merge: merge, Erase: erase }).map(
    ([text, action]) => quietButton(text, `${text}: ${name}`, async () => (await action(person)) && changed()),
  );
  return element(
    "li",
    { className: "card" },
    faces.length ? storedFace(faces[0], "") : element("div", { className: "blank" }),
    element("div", {}, element("h3", { dir: "auto" }, name), hint(count(faces.length, "photo"))),
    element("div", { className: "actions" }, ...actions),
  );
}

function photosInput() {
  return element("input", { type: "file", accept: "image/*,.heic,.heif", multiple: true, required: true });
}

/** Enrols every file that can be, and then throws if any could not. */
async function enrolFiles(name, files) {
  const problems = [];
  for (const file of files) {
    try {
      const enrolment = await enrol(name, file);
      if (enrolment) toast(`Enrolled ${enrolment.name}`);
    } catch (error) {
      problems.push(error.message);
    }
  }
  if (problems.length) throw new Error(problems.join(". "));
}

async function enrolPerson(files) {
  const [name, photos] = [nameInput(), photosInput()];
  if (files) photos.files = files;
  const body = [field("Name", name), field("Photos", photos), hint("One clear photo is enough.")];
  await ask({ title: "Enrol a person", body, action: "Enrol", submit: () => enrolFiles(name.value, photos.files) });
  await changed();
}

async function managePhotos({ name, face_ids: faces }) {
  const items = faces.map((id, index) => {
    const remove = () => call("DELETE", `faces/${id}`).then(() => item.remove());
    const body = [hint("This cannot be undone.")];
    const confirm = () => ask({ title: "Erase this photo?", body, action: "Erase", danger: true, submit: remove });
    const label = `photo ${index + 1}`;
    const item = element("li", {}, storedFace(id, label), quietButton("Erase", `Erase ${label}`, confirm));
    return item;
  });
  const photos = photosInput();
  const body = [element("ul", { className: "stored" }, ...items), field("Add photos", photos)];
  await ask({ title: name, body, action: "Add", cancel: "Close", submit: () => enrolFiles(name, photos.files) });
  return true;
}

function rename({ name }) {
  const input = nameInput({ value: name });
  const submit = () => call("PATCH", "people", { query: { name }, json: { name: input.value } });
  return ask({ title: `Rename ${name}`, body: [field("New name", input)], action: "Rename", submit });
}

function merge({ name }) {
  const input = nameInput();
  async function submit() {
    const into = input.value.trim().normalize();
    const { people } = await call("GET", "people", { query: { search: into } });
    if (!people.some((person) => person.name === into)) throw new Error(`No one named ${into} is enrolled.`);
    await call("PATCH", "people", { query: { name }, json: { name: into, merge: true } });
  }
  const body = [field("Into", input), hint(`${name}'s photos go to that person, and this name goes.`)];
  return ask({ title: `Merge ${name}`, body, action: "Merge", submit });
}

function erase({ name, face_ids: faces }) {
  const body = [hint(`Their name and ${count(faces.length, "photo")} are erased for good.`)];
  const submit = () => call("DELETE", "people", { query: { name } });
  return ask({ title: `Erase ${name}?`, body, action: "Erase", danger: true, submit });
}
