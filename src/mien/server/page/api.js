// Calls to the server. The key lives as long as the browser's tab.

import { ask, element, field, hint } from "./dom.js";

const KEY = "mien-key";
const DOUBTS = { conflict: "This face has a name already", not_this_person: "This looks like someone else" };
let unlocking;

/** Calls v1/`path`. Resolves to JSON or a Blob, or throws an Error whose `kind` is the server's name for the cause. */
export async function call(method, path, { query = {}, form, json } = {}) {
  const options = { method, headers: {} };
  if (form) {
    options.body = new FormData();
    for (const [name, value] of Object.entries(form)) if (value !== undefined) options.body.append(name, value);
  } else if (json) {
    options.body = JSON.stringify(json);
    options.headers["content-type"] = "application/json";
  }
  for (;;) {
    const key = sessionStorage.getItem(KEY);
    try {
      if (key) return await send(`v1/${path}?${new URLSearchParams(query)}`, options, key);
    } catch (error) {
      if (error.kind !== "wrong_key") throw error;
      sessionStorage.removeItem(KEY);
    }
    await (unlocking ??= askForKey().finally(() => (unlocking = undefined)));
  }
}

export function lock() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

/** Enrols a face, asking first if it is another name's or plainly not this one's. Resolves to nothing if the user declines. */
export async function enrol(name, file, face) {
  try {
    return await call("POST", "people", { form: { name, file, face } });
  } catch (error) {
    if (!DOUBTS[error.kind]) throw error;
    const body = [element("p", {}, `${error.message}.`)];
    if (await ask({ title: DOUBTS[error.kind], body, action: "Enrol anyway" })) {
      return call("POST", "people", { form: { name, file, face, force: true } });
    }
  }
}

/** An <img> of a picture that only the key can fetch. */
export function picture(blob, alt) {
  const image = element("img", { alt });
  image.onload = () => URL.revokeObjectURL(image.src);
  Promise.resolve(blob).then(
    (data) => (image.src = URL.createObjectURL(data)),
    () => (image.alt = "Picture not available"),
  );
  return image;
}

async function send(url, options, key) {
  const response = await fetch(url, { ...options, headers: { ...options.headers, "x-api-key": key } }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const body = response.headers.get("content-type")?.includes("json") ? await response.json() : await response.blob();
  if (response.ok) return body;
  throw Object.assign(new Error(body.message ?? `The server answered ${response.status}.`), { kind: body.error });
}

function askForKey() {
  const input = element("input", { type: "password", required: true, autocomplete: "current-password" });
  return ask({
    title: "Enter the server's key",
    body: [hint("mien serve shows it at its first start and says where it is kept, unless you set MIEN_API_KEY."), field("Key", input)],
    action: "Unlock",
    cancel: null,
    async submit() {
      await send("v1/people?limit=1", {}, input.value.trim());
      sessionStorage.setItem(KEY, input.value.trim());
    },
  });
}
