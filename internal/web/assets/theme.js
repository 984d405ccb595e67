// This runs before the first paint, so that a chosen theme does not flash. With no choice, the system's applies.
(() => {
  const root = document.documentElement;
  if (localStorage.theme) root.dataset.theme = localStorage.theme;
  addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  });
})();
