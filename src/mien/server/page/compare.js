// The Compare view: are these two the same person?

import { call } from "./api.js";
import { byId, doubt, element, hint, meter } from "./dom.js";
import { Picker } from "./picker.js";

const WORDS = {
  same: ["The same person", "The two faces are close enough to match."],
  different: ["Different people", "Photos of one person are seldom this unlike."],
  unsure: ["Unsure", "This is not a match."],
};
const pickers = ["first", "second"].map((id) => new Picker(byId(id), { onChange: compare }));

export default { enter: compare, leave: () => pickers.forEach((picker) => picker.stopCamera()), receive };

function receive(files) {
  if (files.length > 1) pickers.forEach((picker, i) => picker.use(files[i]));
  else (pickers.find((picker) => !picker.file) ?? pickers[1]).use(files[0]);
}

async function compare() {
  const [file, other] = pickers.map((picker) => picker.file);
  if (!file || !other) return say("", "Are these the same person?", hint("Choose two photos. Neither is kept."));
  const unchanged = () => pickers[0].file === file && pickers[1].file === other;
  say("", "Comparing");
  try {
    const verdict = await call("POST", "verify", { form: { file, other } });
    const [heading, meaning] = WORDS[verdict.decision];
    const reasons = verdict.decision === "unsure" ? [doubt(verdict.a, verdict.b)] : [];
    if (unchanged()) say(verdict.decision, heading, hint(meaning), ...reasons, ...meter(verdict));
  } catch (error) {
    if (unchanged()) say("", "These cannot be compared", hint(error.message));
  }
}

function say(decision, heading, ...details) {
  byId("verdict").className = `card ${decision}`;
  byId("verdict").replaceChildren(element("h2", {}, heading), ...details);
}
