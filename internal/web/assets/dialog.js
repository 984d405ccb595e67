// The one dialog: it opens from any button with data-dialog, and a change of its options asks for its plan again.
import { patch } from "./patch.js";
import { post } from "./post.js";

const dialog = document.getElementById("dialog");
const typingPause = 300;
const toastStays = 10000;
// Only the answer to the latest question counts, and nothing is confirmed while one is open.
let asked = 0;
let waiting = false;
let submitting = false;
let timer, opener;

const fromTemplate = (id) => document.getElementById(id).content.cloneNode(true);

function settle() {
  const typed = dialog.querySelector("[data-expect]");
  const button = dialog.querySelector("#confirm");
  const untyped = typed && typed.value.trim().toLowerCase() !== typed.dataset.expect.toLowerCase();
  button?.setAttribute("aria-disabled", Boolean(waiting || untyped || button.hasAttribute("data-off")));
  dialog.setAttribute("aria-busy", waiting);
}

function expect() {
  clearTimeout(timer);
  waiting = true;
  settle();
  return ++asked;
}

async function ask(url, fields) {
  const question = expect();
  const answer = await post(url, fields).catch((error) => {
    const failed = fromTemplate("failed");
    failed.querySelector(".note").textContent = error.message;
    return failed;
  });
  const toast = answer.querySelector("[data-done]");
  if (toast) {
    document.getElementById("toasts").append(toast);
    setTimeout(() => toast.remove(), toastStays);
    document.dispatchEvent(new CustomEvent("done", { detail: new URLSearchParams(fields) }));
  }
  if (question !== asked) return;
  waiting = false;
  if (toast) return dialog.close();
  patch(dialog, answer);
  if (!dialog.open) dialog.showModal();
  if (!dialog.contains(document.activeElement) || document.activeElement === dialog) dialog.querySelector("[data-close]").focus();
  settle();
}

document.addEventListener("click", (event) => {
  if (event.target.closest("[data-close]")) return dialog.close();
  const button = event.target.closest("[data-dialog]");
  if (!button || button.ariaDisabled === "true") return;
  const menu = button.closest("[popover]");
  opener = menu?.anchorButton ?? button;
  menu?.hidePopover();
  dialog.replaceChildren(fromTemplate("loading"));
  dialog.showModal();
  ask(button.dataset.dialog, button.dataset.fields);
});

dialog.addEventListener("close", () => {
  if (dialog.open) return;
  // A confirmed request runs on, and opens the dialog again if it fails.
  if (!submitting) expect();
  if (opener?.isConnected) opener.focus({ preventScroll: true });
});

dialog.addEventListener("input", ({ target }) => {
  const url = target.form?.dataset.refresh;
  if (!url || submitting || target.name === "confirm" || target.name === "reason") return settle();
  expect();
  timer = setTimeout(() => ask(url, new FormData(target.form)), target.type === "text" ? typingPause : 0);
});

dialog.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = dialog.querySelector("#confirm");
  // Enter in an option's field is a habit, and must not delete a machine.
  const deliberate = !event.target.dataset.refresh || !document.activeElement.matches("input:not([data-expect])");
  if (button.ariaDisabled === "true" || !deliberate) return;
  submitting = true;
  await ask(event.target.dataset.submit, new FormData(event.target));
  submitting = false;
});
