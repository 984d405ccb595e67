// Keeps the page current from a stream of events at its own URL, and says so when it cannot.
import { parse, patch } from "./patch.js";

const silenceLimit = 25000;
const retryAfter = 1500;
const connection = document.getElementById("connection");
const lost = document.getElementById("lost");
let source, timer;

function show(tone, word, why = "") {
  connection.className = `badge ${tone}`;
  if (connection.textContent !== word) connection.textContent = word;
  if (lost.textContent !== why) lost.textContent = why;
  lost.hidden = !why;
}

function close() {
  source?.close();
  clearTimeout(timer);
}

function alive() {
  show("good", "Live");
  clearTimeout(timer);
  timer = setTimeout(broken, silenceLimit);
}

async function broken() {
  close();
  timer = setTimeout(connect, retryAfter);
  const answer = await fetch("/assets/logo.svg", { signal: AbortSignal.timeout(retryAfter / 2) }).catch(() => null);
  if (source.readyState !== EventSource.CLOSED) return;
  show("warn", "Offline", answer?.status === 401
    ? "The dashboard was started again. Open the new link that it printed."
    : "The connection to the dashboard is lost, so this may be out of date. Trying again.");
}

export function connect() {
  close();
  // A browser has only a few connections for each host, so a hidden tab gives its own up.
  if (document.hidden) return;
  // The ticket tells the server which rows came with the page. It is good only until the first update.
  const url = new URL(location);
  if (document.body.dataset.ticket) url.searchParams.set("ticket", document.body.dataset.ticket);
  delete document.body.dataset.ticket;
  source = new EventSource(url);
  timer = setTimeout(broken, silenceLimit);
  source.onerror = broken;
  source.addEventListener("beat", alive);
  source.onmessage = (event) => {
    patch(document.getElementById("content"), parse(JSON.parse(event.data)).firstElementChild);
    document.dispatchEvent(new Event("updated"));
    alive();
  };
}

document.addEventListener("visibilitychange", connect);
addEventListener("pagehide", close);
addEventListener("pageshow", (event) => event.persisted && connect());
