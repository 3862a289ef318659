// Visits pages wide and narrow, light and dark. Each must pass axe-core, fit the screen, and hold
// no element that someone's text made. The screenshots are for a person to look at.

import assert from "node:assert/strict";
import { browse, given, look, tools } from "./browser.mjs";

const screens = [["wide", 1280, "light"], ["wide-dark", 1280, "dark"], ["narrow-light", 375, "light"], ["narrow", 375, "dark"]];

await browse(async (page, base) => {
  const faults = [];
  for (const [name, path, expected = ""] of given.pages) {
    await page.goto(new URL(path, base).href);
    await page.evaluate(tools("axe-core").source);
    assert.ok((await page.textContent("main")).includes(expected), `${name} lacks ${expected}`);
    assert.equal(await page.locator("main :is(script, img:not(.pictures img), iframe, [onerror], [href^=javascript])").count(), 0, name);
    await look(page);
    for (const [screen, width, colorScheme] of screens) {
      await page.setViewportSize({ width, height: 800 });
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: await page.evaluate(() => Math.min(document.body.scrollHeight, 2000)) });
      await page.screenshot({ path: `${given.screenshots}/${name}-${screen}.png`});
      if (screen.includes("-")) continue;
      const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
      const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
      faults.push(...serious.map(({ id, nodes }) => `${name}, ${screen}: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`));
      if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) faults.push(`${name} is wider than ${screen}`);
    }
  }
  assert.deepEqual(faults, []);
});
