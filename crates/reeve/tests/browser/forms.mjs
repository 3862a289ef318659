// Every other form does what it says, and a card that arrives never takes the place of the open one.

import assert from "node:assert/strict";
import { browse, look } from "./browser.mjs";
import { personAt } from "./person.mjs";

await browse(async (page, base) => {
  const { press, sees, leaveAndReturn } = personAt(page);

  await page.goto(`${base}spend`);
  await page.getByLabel("Dollars a day").first().fill("12.5");
  await press("Save the workspace's caps");
  await sees("$12.50 left of $12.50");
  await page.getByText("Cap one agent or capability").click();
  await page.getByRole("combobox").selectOption({ label: "sales-agent: all its work" });
  await page.getByLabel("Dollars a week").last().fill("3");
  await press("Set its caps");
  assert.equal(await press("Remove"), "The cap is removed");

  await page.goto(`${base}team/sales-agent`);
  await page.locator("#competitive_response").getByLabel("Autonomy").selectOption("tutor");
  await press("Set", page.locator("#competitive_response"));
  await sees("set by operator");
  await page.locator("#all").getByLabel("Autonomy").selectOption("shadow");
  await press("Set", page.locator("#all"));
  await page.locator("#all .badge").getByText("shadow").waitFor();

  await page.goto(`${base}schedules`);
  await page.getByLabel("Name").fill("weekly");
  await page.getByLabel("When, as cron").fill("0 9 1 1 *");
  await page.getByLabel("The task to make").fill("Write the weekly status report");
  await press("Add the schedule");
  await press("Remove");
  await sees("No schedules yet");

  await page.goto(`${base}new-plan`);
  await page.getByLabel("What is the goal?").fill("Launch it");
  await page.getByLabel("Pattern").selectOption({ index: 1 });
  await press("Make a plan");
  await page.locator(".graph .arrow").first().waitFor({ state: "attached" });
  const plan = page.url();

  await page.goto(`${base}inbox`);
  await page.evaluate(() => fetch("/api/v1/plans", { method: "POST", body: '{"goal":"Another","pattern":"unblock"}' }));
  await page.locator(".queue").getByText("Another").waitFor();
  assert.equal(await page.locator(".card h2").innerText(), "Launch it");
  await look(page);
  await page.keyboard.press("a");
  await sees("This plan has not started");
  await page.goto(`${base}inbox`);
  await page.locator(".card h2").getByText("Another").waitFor();
  await look(page);
  await page.keyboard.press("x");
  await page.locator(".card h2").getByText("Launch it").waitFor();

  await page.goto(plan);
  await page.getByRole("link", { name: "Run under one cap" }).click();
  await page.getByLabel("Cap for all its runs").fill("4");
  await press("Start a session");
  await press("Stop");
  await sees("the operator stopped it");
  await page.goto(plan);
  await press("cancel");
  await page.locator(".masthead").getByText("cancelled").waitFor();

  await page.goto(`${base}chronicle`);
  await page.getByLabel("Search").fill("another");
  await page.getByLabel("About").selectOption("decision");
  await page.getByRole("button", { name: "Filter" }).dblclick();
  await page.waitForURL(/q=another/);
  await leaveAndReturn();
  assert.deepEqual((await page.locator("tbody tr").allInnerTexts()).map((row) => row.includes("Another")), [true, true]);

  await page.goto(`${base}tasks`);
  await page.locator("main").getByLabel("Search").fill("another");
  await page.locator("main").getByRole("button", { name: "Search" }).dblclick();
  await page.waitForURL(/q=another/);
  await leaveAndReturn();
  assert.equal(await page.locator("tbody tr").count(), 1);
});
