// node arrival.js URL TOKEN: reaches an agent that has a token and no profile yet, through a proxy with a path prefix.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { functions, inBrowser, settled } from "./browser.js";

const [agent, password] = process.argv.slice(2);
const PREFIX = "/pods/app/proxy";

/** Requests for addresses that hold this get no answer. */
let cut = null;
const proxy = createServer((asked, answer) => {
  if (cut && asked.url.includes(cut)) return asked.socket.destroy();
  if (!asked.url.startsWith(`${PREFIX}/`)) return answer.writeHead(404).end();
  const passed = request(agent + asked.url.slice(PREFIX.length), { headers: asked.headers }, (response) => {
    response.pipe(answer.writeHead(response.statusCode, response.headers));
  });
  passed.end();
}).listen(0, "127.0.0.1");
await once(proxy, "listening");

async function recovers(page, route, action) {
  cut = route;
  await action();
  await page.getByRole("alert").getByText("still forwarded").waitFor();
  cut = null;
  await page.getByRole("alert").waitFor({ state: "hidden" });
  await settled(page);
}

async function scenario(page) {
  await page.getByText("No profile is stored yet").waitFor();
  console.log("the page is empty");
  await page.locator("#functions").getByRole("link", { name: "first", exact: true }).waitFor();

  await page.click("#live");
  await settled(page);
  assert(!(await functions(page)).includes("compete"));
  console.log("the page is live");
  await page.locator("#functions").getByRole("link", { name: "compete", exact: true }).waitFor();

  await page.click("#live");
  await settled(page);
  await recovers(page, "/api/", async () => {});
  // The link returns before the next look at the status, which therefore never fails.
  await recovers(page, "/api/function", () =>
    page.locator("#functions").getByRole("link", { name: "first", exact: true }).click(),
  );
}

const options = {
  httpCredentials: { username: "", password },
  expectedErrors: /ERR_EMPTY_RESPONSE|ERR_CONNECTION_RESET/,
};
await inBrowser(`http://127.0.0.1:${proxy.address().port}${PREFIX}/`, scenario, options);
process.exit();
