// Moves between the views, and hands dropped and pasted photos to the one on show.

import { lock } from "./api.js";
import compare from "./compare.js";
import { byId, toast } from "./dom.js";
import identify from "./identify.js";
import people, { suggestNames } from "./people.js";

const views = { identify, compare, people };
const names = Object.keys(views);
let current;

function show(name) {
  views[current]?.leave();
  current = name;
  for (const each of names) {
    byId(each).hidden = each !== name;
    Object.assign(byId(`${each}-tab`), { ariaSelected: each === name, tabIndex: each === name ? 0 : -1 });
  }
  history.replaceState(null, "", `#${name}`);
  views[name].enter();
}

function receive(event, { files }) {
  if (!files.length || document.querySelector("dialog")) return;
  event.preventDefault();
  views[current].receive(files);
}

names.forEach((name, index) => {
  byId(`${name}-tab`).onclick = () => show(name);
  byId(`${name}-tab`).onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!step) return;
    show(names.at((index + step) % names.length));
    byId(`${current}-tab`).focus();
  };
});
byId("lock").onclick = lock;
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => receive(event, event.dataTransfer));
addEventListener("paste", (event) => receive(event, event.clipboardData));

show(names.find((name) => location.hash === `#${name}`) ?? "identify");
suggestNames().catch((error) => toast(error.message));
