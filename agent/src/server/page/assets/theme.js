// Light or dark: the system's choice, until the user makes one.

const KEY = "hotspur-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

/** A browser may forbid storage, and the choice then lasts for this visit. @param {() => void} use */
function withStorage(use) {
  try {
    use();
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

withStorage(() => (root.dataset.theme = localStorage.getItem(KEY) ?? ""));

export function isDark() {
  return root.dataset.theme ? root.dataset.theme === "dark" : system.matches;
}

export function toggleTheme() {
  const theme = isDark() ? "light" : "dark";
  root.dataset.theme = theme;
  withStorage(() => localStorage.setItem(KEY, theme));
}

/** @param {() => void} listener */
export function onThemeChange(listener) {
  system.addEventListener("change", listener);
  new MutationObserver(listener).observe(root, { attributeFilter: ["data-theme"] });
}
