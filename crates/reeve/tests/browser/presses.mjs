// A second press, a held key, or a click that was aimed before a live update acts on nothing that was not seen.
// The page's clock stands still unless this script moves it, so the machine's load changes nothing.

import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { browse } from "./browser.mjs";

await browse(async (page, base) => {
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 3600000);
  const wait = (milliseconds) => page.clock.runFor(milliseconds);
  const look = () => wait(1000);

  // Each form that the page sends is counted before the event that sent it is over.
  await page.addInitScript(() => {
    const send = fetch;
    window.fetch = (url, request) => {
      if (request?.method) sessionStorage.sent = Number(sessionStorage.sent ?? 0) + 1;
      return send(url, request);
    };
  });
  const sent = () => page.evaluate(() => Number(sessionStorage.sent ?? 0));
  const sendsNothing = async (what, press) => {
    const before = await sent();
    await press();
    assert.equal(await sent(), before, what);
  };
  const elsewhere = async (route, data) => {
    const response = await page.request.post(new URL(`/api/v1/${route}`, base).href, { data, headers: { origin: new URL(base).origin } });
    assert.ok(response.ok(), await response.text());
    return response.json();
  };
  const button = (name) => page.getByRole("button", { name }).first();
  const aimAt = async (locator) => {
    await locator.evaluate((element) => element.scrollIntoView({ block: "nearest" }));
    const { x, y, width, height } = await locator.boundingBox();
    return (options) => page.mouse.click(x + width / 2, y + height / 2, options);
  };
  const opens = async (title) => {
    await page.locator(".card h2").getByText(title, { exact: true }).waitFor();
    await page.waitForLoadState();
  };

  // Cards, newest first.
  const offer = async (text) => {
    const { id } = await elsewhere("tasks", { text, capability: "competitive_response", start: true });
    const status = async () => (await (await page.request.get(new URL(`/api/v1/tasks/${id}`, base).href)).json()).status;
    while ((await status()) !== "review") await setTimeout(50);
  };
  for (const text of ["Five", "Four", "Three", "Two", "One"]) await offer(text);
  await page.goto(`${base}inbox`);
  await look();
  await page.keyboard.press("a");
  await opens("Two");
  for (let press = 0; press < 5; press++) {
    await wait(300);
    await sendsNothing("A, again and again", () => page.keyboard.press("a"));
  }
  await look();
  await (await aimAt(button("Approve")))();
  await opens("Three");
  await wait(300);
  await sendsNothing("a second click on Approve", await aimAt(button("Approve")));
  await look();
  await (await aimAt(button("Reject")))();
  await opens("Four");
  await wait(300);
  await sendsNothing("a second click on Reject", await aimAt(button("Reject")));
  await look();
  await page.keyboard.down("x");
  await opens("Five");
  await look();
  await sendsNothing("a held key", () => page.keyboard.down("x"));
  await page.keyboard.up("x");
  await page.keyboard.press("x");
  await page.getByText("Nothing waits for you").waitFor();
  await page.waitForLoadState();

  await look();
  await offer("Six");
  await opens("Six");
  await wait(300);
  await sendsNothing("a key, as a card arrives", () => page.keyboard.press("a"));

  // Caps. The second slides to where the first was.
  for (const agent of ["design", "product", "sales"]) await elsewhere("budget", { agent, weekly: 3 });
  await page.goto(`${base}spend`);
  await look();
  const removes = page.getByRole("button", { name: "Remove" });
  await (await aimAt(removes.first()))();
  await removes.nth(2).waitFor({ state: "detached" });
  await wait(300);
  await sendsNothing("a second click on Remove", await aimAt(removes.first()));

  // Schedules. One that is added elsewhere pushes the other down, and takes its place.
  const schedule = (name) => elsewhere("schedules", { name, cron: "@yearly", text: "Write the status report" });
  await schedule("b");
  await page.goto(`${base}schedules`);
  await look();
  const aimed = await aimAt(removes.first());
  await schedule("a");
  await removes.nth(1).waitFor();
  await wait(300);
  await sendsNothing("a click that was aimed before an update", aimed);

  // A task. Its buttons change with its status.
  const { id } = await elsewhere("tasks", { text: "Write the status report" });
  await page.goto(`${base}tasks/${id}`);
  await look();
  await button("pause").focus();
  await page.keyboard.down("Enter");
  await button("resume").waitFor();
  await page.locator("form[aria-busy]").waitFor({ state: "detached" });
  await look();
  await button("resume").focus();
  await sendsNothing("a held Enter", () => page.keyboard.down("Enter"));
  await page.keyboard.up("Enter");
});
