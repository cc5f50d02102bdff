// Tables, and the columns that several have.

import { element, isShortcut, printable } from "./dom.js";
import * as format from "./format.js";
import { change, linkTo, opening } from "./view.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {string} [className]
 * @property {(row: Row) => string} [cellClass]
 * @property {(row: Row) => number} [share] Draws a bar behind the cell.
 * @property {string} [key] Makes it sortable.
 * @property {(row: Row) => number | string} [order]
 */

/**
 * @template Row
 * @param {(Column<Row> | false)[]} wanted
 * @param {Row[]} rows
 * @param {{rowClass?: (row: Row, index: number) => string, heading?: (column: Column<Row>, cell: HTMLElement) => void}} options
 */
export function table(wanted, rows, { rowClass, heading } = {}) {
  const columns = wanted.filter((column) => column !== false);
  const headings = columns.map((column) => {
    const cell = element("th", { className: column.className ?? "", scope: "col" }, column.title);
    heading?.(column, cell);
    return cell;
  });
  const lines = rows.map((row, index) => {
    const cells = columns.map(({ cell, className, cellClass, share }) => {
      const made = element("td", { className: `${className ?? ""} ${cellClass?.(row) ?? ""}` }, cell(row));
      if (share) made.style.setProperty("--share", `${100 * share(row) || 0}%`);
      return made;
    });
    const line = element("tr", { className: rowClass?.(row, index) ?? "" }, ...cells);
    line.classList.toggle("opens", line.querySelector("a") !== null);
    return line;
  });
  const body = element("tbody", { onclick: openRow, onkeydown: moveFocus }, ...lines);
  // One stop for Tab, and arrows within.
  body.querySelector("a")?.removeAttribute("tabindex");
  return element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body);
}

/** @param {MouseEvent} event */
function openRow({ target }) {
  if (!(target instanceof Element) || target.closest("a") || !getSelection()?.isCollapsed) return;
  target.closest("tr")?.querySelector("a")?.click();
}

/** @param {KeyboardEvent} event */
function moveFocus(event) {
  if (!["ArrowUp", "ArrowDown"].includes(event.key) || isShortcut(event)) return;
  event.preventDefault();
  const line = /** @type {Element} */ (event.target).closest("tr");
  (event.key === "ArrowUp" ? line?.previousElementSibling : line?.nextElementSibling)?.querySelector("a")?.focus();
}

/** @type {Column<Named>} */
export const FUNCTION = {
  title: "Function",
  className: "wide",
  key: "function",
  order: (row) => row.function,
  cell(row) {
    const link = element("a", { className: "name", title: printable(row.function), tabIndex: -1 }, row.function);
    // The rest of the view may change while the table stays.
    const aim = () => (link.href = linkTo(opening(row)));
    aim();
    link.onpointerenter = link.onfocus = aim;
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      change(opening(row));
    };
    return link;
  },
};

/** @type {Column<Named>} */
export const BINARY = {
  title: "Binary",
  className: "left faint minor",
  key: "binary",
  order: (row) => row.binary,
  cell: (row) => row.binary,
};

/**
 * A share of a whole, which is blank if it is nothing.
 * @template Row
 * @param {string} title @param {(row: Row) => number} part @param {number} whole @returns {Column<Row>}
 */
export function shareColumn(title, part, whole) {
  const cell = (/** @type {Row} */ row) => (part(row) ? format.percent(part(row), whole) : "");
  return { title, className: "share", cell, share: (row) => part(row) / whole, order: part };
}
