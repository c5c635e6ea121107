// Small pieces that every view uses. Text only ever enters the page as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const count = (number, one, many = `${one}s`) => `${number.toLocaleString()} ${number === 1 ? one : many}`;
export const hint = (text) => element("p", { className: "hint" }, text);
export const field = (label, input) => element("label", {}, label, input);
export const quietButton = (text, ariaLabel, onclick) =>
  element("button", { type: "button", className: "quiet", ariaLabel, onclick }, text);

export function nameInput(properties = {}) {
  const input = element("input", { required: true, maxLength: 200, autocomplete: "off", dir: "auto", ...properties });
  input.setAttribute("list", "names");
  return input;
}

let toastTimer;

export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 6000);
}

/** Why a verdict on these faces is unsure. */
export function doubt(...faces) {
  const flaws = [...new Set(faces.flatMap((face) => face.flaws))];
  return hint(flaws.length ? `Too ${flaws.join(" and ")} to tell.` : "Alike, but not enough to tell.");
}

/** A bar for a verdict's similarity, with a mark at the threshold that it needed. */
export function meter({ similarity, threshold }) {
  const bar = element("div", { className: "meter" });
  const percent = (value) => `${100 * Math.min(Math.max(value, 0), 1)}%`;
  bar.style.setProperty("--value", percent(similarity));
  bar.style.setProperty("--mark", percent(threshold));
  const figures = `Similarity ${similarity.toFixed(2)}, needs ${threshold.toFixed(2)}`;
  return [bar, element("p", { className: "figures" }, figures)];
}

/**
 * A modal dialog. `submit` runs when its button is pressed; if that throws, the dialog stays and shows why.
 * Resolves to whether it was submitted.
 */
export function ask({ title, body, action, danger = false, cancel = "Cancel", submit = () => {} }) {
  const problem = element("p", { className: "problem", role: "alert" });
  const confirm = action && element("button", { className: danger ? "danger" : "primary" }, action);
  const dismiss = cancel && element("button", { type: "button", onclick: () => dialog.close() }, cancel);
  const footer = element("footer", {}, dismiss, confirm);
  const form = element("form", {}, element("h2", {}, title), ...body, problem, footer);
  const dialog = element("dialog", { ariaLabel: title }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit();
      dialog.close("done");
    } catch (error) {
      problem.textContent = error.message;
    } finally {
      confirm.disabled = false;
    }
  };
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    };
  });
}
