// The cluster page: its filter, its selection, and the actions on offer for that and for a row.
import { connect } from "./live.js";
import { patch } from "./patch.js";
import { post } from "./post.js";

const $ = (id) => document.getElementById(id);
const boxesIn = (root) => [...root.querySelectorAll("tbody input[type=checkbox]")];
const menu = $("menu");
const selected = new Set();
let lastPicked, filterTimer, offersTimer;

// fill shows the offers for some machines in an element, unless it has been asked for others meanwhile.
async function fill(element, machines, more = []) {
  const url = document.querySelector("[data-offers]")?.dataset.offers;
  const question = (element.question = Symbol());
  const offers = url && await post(url, [...machines.map((uid) => ["machine", uid]), ...more]).catch(() => null);
  if (element.question !== question) return;
  element.question = null;
  const gone = offers?.querySelector("[data-gone]")?.dataset.gone.split(" ") ?? [];
  if (gone.filter((uid) => selected.delete(uid)).length) selectionChanged();
  if (element.question) return;
  if (offers) patch(element, offers);
  else element.textContent = "The dashboard did not answer.";
  element.inert = false;
}

function showSelection() {
  const boxes = boxesIn(document);
  // Without a filter, a machine that has no box is gone.
  if ($("query") && !$("shown")) {
    const present = new Set(boxes.map((box) => box.value));
    for (const uid of selected) if (!present.has(uid)) selected.delete(uid);
  }
  for (const box of boxes) if (box.checked !== selected.has(box.value)) box.checked = !box.checked;
  for (const all of document.querySelectorAll("[data-all]")) {
    const own = boxesIn(all.closest("table"));
    all.checked = own.length > 0 && own.every((box) => box.checked);
    all.indeterminate = !all.checked && own.some((box) => box.checked);
  }
  const hidden = selected.size - boxes.filter((box) => box.checked).length;
  const count = `${selected.size} selected${hidden ? `, ${hidden} of them hidden by the filter` : ""}`;
  if ($("bulk-count").textContent !== count) $("bulk-count").textContent = count;
  $("bulk").hidden = selected.size === 0;
}

function selectionChanged() {
  showSelection();
  // Its buttons still stand for the selection before this one.
  $("bulk-offers").inert = true;
  if (selected.size) fill($("bulk-offers"), [...selected]);
}

function pick(box, withShift) {
  let boxes = [box];
  const all = boxesIn(document);
  const from = all.findIndex((other) => other.value === lastPicked);
  if (box.hasAttribute("data-all")) boxes = boxesIn(box.closest("table"));
  else if (withShift && from >= 0) boxes = all.slice(Math.min(from, all.indexOf(box)), Math.max(from, all.indexOf(box)) + 1);
  for (const { value } of boxes) box.checked ? selected.add(value) : selected.delete(value);
  lastPicked = box.value;
  selectionChanged();
}

async function openMenu(button) {
  menu.anchorButton = button;
  menu.ariaLabel = button.ariaLabel;
  menu.textContent = "Checking the guards…";
  menu.showPopover();
  placeMenu();
  await fill(menu, [button.dataset.menu], [["menu", ""]]);
  placeMenu();
  if (menu.matches(":popover-open")) menu.querySelector("button")?.focus({ preventScroll: true });
}

function placeMenu() {
  if (!menu.matches(":popover-open")) return;
  const anchor = menu.anchorButton.getBoundingClientRect();
  menu.style.left = `${Math.max(8, anchor.right - menu.offsetWidth)}px`;
  menu.style.top = `${Math.max(8, Math.min(anchor.bottom + 4, innerHeight - menu.offsetHeight - 8))}px`;
}

function query() {
  const fields = new URLSearchParams(new FormData($("query")));
  if (!fields.get("q")) fields.delete("q");
  if (fields.get("sort") === "name") fields.delete("sort");
  history.replaceState(null, "", fields.size ? `?${fields}` : location.pathname);
  connect();
}

document.addEventListener("click", ({ target, shiftKey }) => {
  if (target.matches(".machines input[type=checkbox]")) pick(target, shiftKey);
  if (target.dataset.menu) openMenu(target);
  if (target.dataset.sort) {
    $("query").elements.sort.value = target.dataset.sort;
    query();
  }
  if (target === $("bulk-clear")) {
    selected.clear();
    selectionChanged();
  }
});

document.addEventListener("input", ({ target }) => {
  if (!target.closest("#query")) return;
  clearTimeout(filterTimer);
  filterTimer = setTimeout(query, 120);
});

document.addEventListener("submit", (event) => event.target.matches("#query") && event.preventDefault());

document.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && menu.contains(event.target)) {
    const buttons = [...menu.querySelectorAll("button")];
    buttons.at((buttons.indexOf(event.target) + step) % buttons.length).focus();
    event.preventDefault();
  }
  if (event.key === "/" && $("query") && !event.target.closest("input:not([type=checkbox]), select, dialog")) {
    $("query").elements.q.focus();
    event.preventDefault();
  }
});

menu.addEventListener("toggle", ({ newState }) => {
  if (newState === "closed" && (document.activeElement === document.body || menu.contains(document.activeElement))) menu.anchorButton.focus({ preventScroll: true });
});

addEventListener("scroll", placeMenu, { passive: true });

document.addEventListener("updated", () => {
  const before = selected.size;
  showSelection();
  if (selected.size !== before) selectionChanged();
  // What the guards allow changes with the cluster.
  offersTimer ??= setTimeout(() => {
    offersTimer = null;
    if (selected.size && !$("bulk-offers").question) fill($("bulk-offers"), [...selected]);
  }, 1000);
});

document.addEventListener("done", ({ detail }) => {
  for (const uid of detail.getAll("machine")) selected.delete(uid);
  selectionChanged();
});

showSelection();
