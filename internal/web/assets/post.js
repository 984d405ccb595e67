// Asks the server for a part of a page.
import { parse } from "./patch.js";

export async function post(url, fields) {
  const response = await fetch(url, { method: "POST", body: new URLSearchParams(fields) }).catch(() => {
    throw new Error("The dashboard did not answer. If you had confirmed something, look at the history before you ask again.");
  });
  const body = await response.text();
  if (!response.headers.get("Content-Type")?.startsWith("text/html")) throw new Error(body);
  return parse(body);
}
