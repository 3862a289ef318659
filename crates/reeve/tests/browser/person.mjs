// What a person does on any page. Every press is a double click, followed by a reload and Back.

import assert from "node:assert/strict";
import { look } from "./browser.mjs";

export function personAt(page) {
  let writes = 0;
  page.on("request", (request) => (writes += Number(request.method() !== "GET")));

  /** Comes back to the page, by a reload and by Back. */
  async function leaveAndReturn() {
    await page.waitForLoadState();
    const address = page.url();
    await page.reload();
    await page.goBack();
    // The page that Back returns to may reload itself, which cuts this navigation short.
    await page.goto(address).catch((error) => {
      if (!error.message.includes("interrupted by another navigation")) throw error;
      return page.goto(address);
    });
  }

  /** Presses a button that writes, which must act once. Returns what the page then said. */
  async function press(name, within = page) {
    const button = within.getByRole("button", { name }).first();
    await button.waitFor();
    await look(page);
    assert.doesNotMatch(await page.innerText("main"), /reeve (task|decision|budget|session)|--max/);
    const before = writes;
    const answered = page.waitForResponse((response) => response.request().method() !== "GET");
    await button.dblclick();
    await answered;
    const said = await page.locator("#toast:not(:empty), .refusal:not(:empty)").first().innerText();
    await page.locator("form[aria-busy]").waitFor({ state: "detached" });
    await leaveAndReturn();
    assert.equal(writes, before + 1, `${name} acts once`);
    return said;
  }

  return {
    press,
    leaveAndReturn,
    writes: () => writes,
    sees: (text) => page.locator("main").getByText(text).first().waitFor(),
    is: (status) => page.locator(`.masthead [data-status=${status}]`).waitFor(),
    async open(name) {
      const from = page.url();
      await page.locator("main").getByRole("link", { name }).first().click();
      await page.waitForURL((url) => url.href !== from);
    },
  };
}
