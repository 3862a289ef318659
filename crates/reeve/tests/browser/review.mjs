// A person adds a task, watches it run, sends it back, approves it by one key, and sees it land.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { browse, given, look } from "./browser.mjs";

await browse(async (page, base) => {
  assert.ok(!page.url().includes(given.token));
  await page.getByRole("link", { name: "Give the team a task" }).click();
  await page.getByLabel("What do you want done?").fill("   ");
  await page.getByRole("button", { name: "Add the task" }).click();
  await page.getByRole("alert").getByText("the task is empty").waitFor();
  await page.getByLabel("What do you want done?").fill("Fix the readme");
  await page.getByLabel("Who does it").selectOption({ label: "Fix or change code (code_remediation)" });
  await page.getByLabel("Cap, in dollars").fill("2.5");
  await page.getByRole("button", { name: "Add the task" }).click();

  // The agent's command waits for the check that the page shows it, with no reload.
  await page.locator(".transcript").getByText("fs.write").waitFor();
  await page.locator(".masthead").getByText("running").waitFor();
  await page.getByText("Hand it to another agent").click();
  await page.getByLabel("Note for them").fill("half a thought");
  writeFileSync(given.gate, "");
  await page.getByRole("link", { name: "Open the card" }).waitFor();
  assert.equal(await page.locator(":focus").inputValue(), "half a thought");
  await page.getByRole("link", { name: "Open the card" }).click();

  await page.getByText("of a $2.50 hard cap").waitFor();
  await page.locator(".diff .added").getByText("first try").waitFor();
  await look(page);
  await page.keyboard.press("r");
  await page.keyboard.type("a second try, max");
  await page.keyboard.press("Control+Enter");
  await page.locator(".diff .added").getByText("second try").waitFor();

  await look(page);
  await page.getByLabel("One-key shortcuts").uncheck();
  await page.keyboard.press("x");
  await page.getByLabel("One-key shortcuts").check();
  await page.keyboard.press("a");
  await page.getByRole("status").getByText(/^Landed \w{10} on main$/).waitFor();
  await page.getByText("Nothing waits for you").waitFor();
  await page.goto(`${base}tasks`);
  assert.match(await page.getByRole("row", { name: "Fix the readme" }).innerText(), /done.*\$0\.\d+/s);
});
