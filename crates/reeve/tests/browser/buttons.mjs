// Presses the given buttons, each on its own page, and compares what the page says.

import assert from "node:assert/strict";
import { browse, given } from "./browser.mjs";
import { personAt } from "./person.mjs";

await browse(async (page, base) => {
  const { press } = personAt(page);
  for (const { path, unfold, fill = {}, button, says } of given.presses) {
    await page.goto(`${base}${path}`);
    if (unfold) await page.getByText(unfold).click();
    for (const [label, value] of Object.entries(fill)) await page.getByLabel(label).fill(value);
    assert.match(await press(button), new RegExp(says), button);
  }
});
