// Paints the visible rows of a flame graph, with at most about one rectangle for each pixel of a row.

import { fittedLabel } from "./flame-tree.js";
import { isDark } from "./theme.js";

/** @import { FlameNode, Tree } from "./flame-tree.js" */

export const ROW = 18;
const PADDING = 4;
const TEXT = "#17130f";
const SHADES = 6;
const LEVELS = 12;
/** A smaller change of share never gets the full colour, so that two equal profiles look equal. */
const LARGE_CHANGE = 0.05;

/** Hue, its spread, and saturation. @type {Record<FrameKind, [number, number, number]>} */
const KINDS = {
  native: [16, 26, 88],
  kernel: [198, 18, 62],
  jit: [112, 36, 44],
  unknown: [30, 0, 5],
  marker: [220, 0, 16],
};

/** @param {boolean} dark */
function makePalette(dark) {
  const shades = (/** @type {FrameKind} */ kind) => {
    const [hue, spread, saturation] = KINDS[kind];
    const lightness = kind === "marker" ? (dark ? 62 : 89) : dark ? 60 : 72;
    return Array.from({ length: SHADES }, (_, shade) => {
      return `hsl(${hue + (spread * shade) / SHADES} ${saturation * (dark ? 0.75 : 1)}% ${lightness + (shade % 2) * 3}%)`;
    });
  };
  const changes = Array.from({ length: 2 * LEVELS + 1 }, (_, index) => {
    const size = Math.abs(index - LEVELS) / LEVELS;
    return `hsl(${index < LEVELS ? 215 : 4} ${(dark ? 78 : 90) * size ** 0.7}% ${dark ? 66 - 5 * size : 90 - 23 * size}%)`;
  });
  const kinds = {
    native: shades("native"),
    kernel: shades("kernel"),
    jit: shades("jit"),
    unknown: shades("unknown"),
    marker: shades("marker"),
  };
  return {
    kinds,
    changes,
    faded: dark ? 0.62 : 0.4,
    found: dark ? "#d18cf7" : "#d79bf7",
    outline: dark ? "#fff" : "#000",
  };
}

const PALETTES = { light: makePalette(false), dark: makePalette(true) };

function palette() {
  return isDark() ? PALETTES.dark : PALETTES.light;
}

/** Labels and their colours. @param {boolean} isComparison @returns {[string, string][]} */
export function legend(isComparison) {
  const { kinds, changes } = palette();
  if (isComparison)
    return [
      ["smaller share", changes[1]],
      ["same", changes[LEVELS]],
      ["larger share", changes[2 * LEVELS - 1]],
    ];
  return [
    ["native", kinds.native[2]],
    ["kernel", kinds.kernel[2]],
    ["JIT", kinds.jit[2]],
    ["unknown", kinds.unknown[2]],
  ];
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Tree} tree
 * @param {object} scene
 * @param {Span} scene.visible The part of the root's value that fills the width.
 * @param {number} scene.scroll In pixels.
 * @param {number} scene.zoomDepth Rows above it are faded.
 * @param {boolean} scene.isSearching
 * @param {(FlameNode | null)[]} scene.outlined
 */
export function paint(canvas, tree, { visible, scroll, zoomDepth, isSearching, outlined }) {
  const [context, colours, width] = [canvas.getContext("2d"), palette(), canvas.clientWidth];
  if (!context) return;
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, canvas.clientHeight);
  context.font = `11px ${getComputedStyle(canvas).getPropertyValue("--mono")}`;
  context.textBaseline = "middle";
  const [letter, scale] = [context.measureText("m").width, width / (visible.to - visible.from)];
  const x = (/** @type {number} */ at) => Math.round(Math.min(width, Math.max(0, (at - visible.from) * scale)));
  const colourOf = (/** @type {FlameNode} */ node) => {
    if (!tree.isComparison)
      return node.frame.isFound ? colours.found : colours.kinds[node.frame.kind][node.frame.hash % SHADES];
    const change = tree.change(node) / Math.max(tree.largestChange, LARGE_CHANGE);
    return colours.changes[LEVELS + Math.sign(change) * Math.round(LEVELS * Math.abs(change) ** 0.75)];
  };

  const end = Math.min(tree.rows.length, Math.ceil((scroll + canvas.clientHeight) / ROW));
  for (let depth = Math.floor(scroll / ROW); depth < end; depth++) {
    const [row, y] = [tree.rows[depth], depth * ROW - scroll];
    let [painted, paintedFound] = [0, 0];
    for (
      let index = tree.firstAfter(depth, visible.from);
      index < row.length && row[index].start < visible.to;
      index++
    ) {
      const node = row[index];
      const left = x(node.start);
      const right = Math.max(x(node.start + node.value), left + 1);
      // Of the nodes that share a pixel only the first shows, unless a later one was searched for.
      if (right <= (node.frame.isFound ? paintedFound : painted)) continue;
      painted = right;
      if (node.frame.isFound) paintedFound = right;

      const isFaded = isSearching ? !node.frame.isFound : depth < zoomDepth;
      const from = node.frame.isFound ? left : Math.max(left, paintedFound);
      context.globalAlpha = isFaded ? colours.faded : 1;
      context.fillStyle = colourOf(node);
      context.fillRect(from, y, right - from - (right - from > 2 ? 1 : 0), ROW - 1);
      const room = Math.floor((right - left - 2 * PADDING) / letter);
      if (room < 3) continue;
      context.globalAlpha = 1;
      context.fillStyle = TEXT;
      context.fillText(fittedLabel(node.frame, room), left + PADDING, y + ROW / 2, right - left - PADDING);
    }
  }
  context.globalAlpha = 1;
  context.strokeStyle = colours.outline;
  for (const node of outlined.filter((node) => node !== null)) {
    const [left, right] = [x(node.start), x(node.start + node.value)];
    context.strokeRect(left + 0.5, node.depth * ROW - scroll + 0.5, Math.max(1, right - left - 2), ROW - 2);
  }
}
