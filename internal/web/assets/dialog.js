// The one dialog: it opens from any button with data-dialog, and a change of its options asks for its plan again.
import { patch } from "./patch.js";
import { post } from "./post.js";

const dialog = document.getElementById("dialog");
const typingPause = 300;
const toastStays = 10000;
// Only the answer to the latest question counts, and nothing is confirmed while one is open.
let asked = 0;
let waiting = false;
let clicked = false;
let timer, opener, again;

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

function toast(element) {
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), toastStays);
}

async function ask(url, fields, confirming = false) {
  const question = expect();
  // A confirmation is never sent again by itself: trying again shows what it would do now.
  if (!confirming) again = [url, fields];
  dialog.toggleAttribute("data-confirming", confirming);
  const answer = await post(url, fields).catch((error) => {
    const failed = fromTemplate("failed");
    failed.querySelector(".note").textContent = error.message;
    return failed;
  });
  const done = answer.querySelector("[data-done]");
  const problem = answer.querySelector("footer [role=alert], #problem-sheet [role=alert]");
  const current = question === asked && dialog.open;
  if (current) {
    waiting = false;
    dialog.removeAttribute("data-confirming");
  }
  if (done) {
    document.dispatchEvent(new CustomEvent("done", { detail: new URLSearchParams(fields) }));
    if (current) dialog.close();
    return toast(done);
  }
  // Its dialog was closed, but whoever confirmed it must still hear of a failure.
  if (!current) return confirming && problem && toast(problem);
  const form = dialog.querySelector("form");
  if (answer.querySelector("#problem-sheet") && form) {
    // A passing error does not cost what was typed.
    const place = form.querySelector("#plan-problem, #dialog-problem") ?? form.querySelector("footer").insertAdjacentElement("afterbegin", document.createElement("div"));
    place.replaceChildren(problem, fromTemplate("retry"));
    dialog.querySelector("#confirm").toggleAttribute("data-off", true);
  } else {
    patch(dialog, answer);
  }
  // After a failure too, so that a held Enter cannot confirm a plan that has changed.
  if (confirming || !dialog.contains(document.activeElement) || document.activeElement === dialog) dialog.querySelector("[data-close]").focus();
  settle();
}

document.addEventListener("click", (event) => {
  if (event.target.closest("[data-close]")) return dialog.close();
  if (event.target.closest("[data-retry]")) {
    const form = dialog.querySelector("form[data-refresh]");
    return form ? ask(form.dataset.refresh, new FormData(form)) : ask(...again);
  }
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
  expect();
  (opener?.checkVisibility() ? opener : document.getElementById("content")).focus({ preventScroll: true });
});

dialog.addEventListener("input", ({ target }) => {
  const url = target.form?.dataset.refresh;
  if (!url || target.name === "confirm" || target.name === "reason") return settle();
  expect();
  timer = setTimeout(() => ask(url, new FormData(target.form)), target.type === "text" ? typingPause : 0);
});

// Enter in an option's field is a habit, and must not delete a machine.
dialog.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("input:not([data-expect])")) event.preventDefault();
});

dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  // Some browsers submit by Enter on a select too, and some leave the focus there when a button is clicked.
  const deliberate = clicked || !document.activeElement.matches("select, input:not([data-expect])");
  clicked = false;
  if (deliberate && dialog.querySelector("#confirm").ariaDisabled !== "true") ask(event.target.dataset.submit, new FormData(event.target), true);
});

dialog.addEventListener("click", (event) => (clicked = event.detail > 0 && Boolean(event.target.closest("#confirm"))));
