// Brings a part of the page in line with new HTML from the server. Elements that are still wanted are
// kept, matched by id or else by place, and with them the focus, the scroll and whatever was typed.

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

export function patch(target, source) {
  const focused = document.activeElement;
  patchChildren(target, source);
  // Moving an element drops its focus.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function patchChildren(target, source) {
  const wanted = [...source.childNodes];
  const wantedIDs = new Set(wanted.map(idOf));
  const byID = new Map();
  const unnamed = [];
  for (const node of [...target.childNodes]) {
    if (!idOf(node)) unnamed.push(node);
    else if (wantedIDs.has(idOf(node))) byID.set(idOf(node), node);
    else node.remove();
  }
  let next = target.firstChild;
  for (const want of wanted) {
    let node = byID.get(idOf(want));
    byID.delete(idOf(want));
    if (!idOf(want)) {
      const at = unnamed.findIndex((old) => old.nodeName === want.nodeName);
      if (at >= 0) [node] = unnamed.splice(at, 1);
    }
    if (node?.nodeName === want.nodeName) patchNode(node, want);
    else node = want;
    if (node === next) next = next.nextSibling;
    else target.insertBefore(node, next);
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

function idOf(node) {
  return node.getAttribute?.("id");
}

function patchNode(node, want) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== want.nodeValue) node.nodeValue = want.nodeValue;
    return;
  }
  // The server leaves out the rows that it has sent before.
  if (want.hasAttribute("data-same") || node.isEqualNode(want)) return;
  for (const name of node.getAttributeNames()) {
    if (!want.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of want.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, want);
}
