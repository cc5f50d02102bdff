// Headless Chromium for the scenarios beside this file, which tests/e2e/page starts with their servers.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

/** The height of a row of the flame graph. */
const ROW = 18;
/** Only a test that is failing waits this long. */
const PATIENCE = 60_000;

/**
 * Runs a scenario in a new page. It fails on a console error, a dialog, or a request to another origin than `url`'s.
 * `expectedErrors` matches the console errors that the scenario causes on purpose.
 */
export async function inBrowser(url, scenario, { expectedErrors = /^$/, ...options } = {}) {
  const folders = process.env.PATH.split(delimiter);
  const executablePath = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  assert(executablePath, "there is no chromium on PATH; run `cargo xtask test`");
  const args = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ];
  const browser = await chromium.launch({ executablePath, args });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
    page.setDefaultTimeout(PATIENCE);
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on("console", (message) => {
      if (message.type() === "error" && !expectedErrors.test(message.text())) faults.push(message.text());
    });
    page.on("request", (request) => {
      if (new URL(request.url()).origin !== new URL(url).origin) faults.push(`a request to ${request.url()}`);
    });
    await page.goto(url);
    await scenario(page).catch((error) => faults.push(error.stack));
    assert(faults.length === 0, `${faults.join("\n")}\nat ${page.url()}`);
  } finally {
    await browser.close();
  }
}

/** Waits until everything that the address asks for has been loaded and painted. */
export async function settled(page) {
  const frame = () => page.evaluate(() => new Promise(requestAnimationFrame));
  await frame();
  await page.waitForFunction(() => document.body.ariaBusy === "false");
  await frame();
}

/** A key of the view in the address. */
export function chosen(page, key) {
  return new URLSearchParams(new URL(page.url()).hash.slice(1)).get(key);
}

export async function search(page, text) {
  await page.fill("#search", text);
  await page.waitForURL(() => (chosen(page, "search") ?? "") === text);
  await settled(page);
}

/** The cells of a table's rows. */
export function rows(page, within) {
  const lines = page.locator(`${within} tbody tr`);
  return lines.evaluateAll((lines) => lines.map((line) => [...line.cells].map((cell) => cell.textContent)));
}

/** The names in the table of functions. */
export function functions(page) {
  return page.locator("#functions td a").allTextContents();
}

export async function open(page, name, tab) {
  await page.locator("#functions").getByRole("link", { name, exact: true }).first().click();
  await showTab(page, tab);
}

export async function showTab(page, name) {
  await page.locator("#tabs").getByRole("button", { name }).click();
  await settled(page);
}

/** Drags across the timeline, between two shares of its width. */
export async function drag(page, from, to) {
  const { x, y, width, height } = await page.locator("#timeline").boundingBox();
  await page.mouse.move(x + 1 + from * (width - 2), y + height / 2);
  await page.mouse.down();
  await page.mouse.move(x + 1 + to * (width - 2), y + height / 2, { steps: 3 });
  await page.mouse.up();
  await settled(page);
}

/** Points at the flame graph, at a share of its width. Returns the name in the tooltip, and the colour there. */
export async function pointAt(page, share, depth) {
  const { x, y, width } = await page.locator("#flame canvas").boundingBox();
  const at = [share * width, depth * ROW + 2 - (await page.locator("#flame").evaluate((area) => area.scrollTop))];
  await page.mouse.move(x + at[0], y + at[1]);
  const read = (canvas, [x, y]) => [...canvas.getContext("2d").getImageData(x, y, 1, 1).data];
  const [red, green, blue, alpha] = await page.locator("#flame canvas").evaluate(read, at);
  const name = (await page.isVisible("#tip")) ? await page.textContent("#tip .name") : null;
  return { name, red, green, blue, alpha };
}

/** Points at a function somewhere below a share of the width, and returns its depth as well. */
export async function pointAtFunction(page, share, name) {
  const seen = [];
  for (let depth = 0; depth < 16; depth++) {
    const found = await pointAt(page, share, depth);
    if (found.name === name) return { ...found, depth };
    seen.push(found.name);
  }
  assert.fail(`no ${name} at ${share} of the flame graph, only ${seen}`);
}
