// The diff and the document on a card.

import assert from "node:assert/strict";
import { browse, given, look } from "./browser.mjs";

await browse(async (page, base) => {
  const file = (path) => page.locator(`.file[data-path="${path}"]`).first();
  const line = (path, text) => file(path).locator(".code").getByText(text, { exact: true }).first();
  const press = async (name) => {
    await look(page);
    await page.getByRole("button", { name }).first().dblclick();
  };

  const stories = {
    async mixed() {
      assert.equal(await page.locator(".listing li").count(), 6);
      assert.match(await file("README.md").innerText(), /made executable · line ends change from LF to CRLF/);
      assert.match(await file("a-picture.png").innerText(), /binary, \d+\.\d kB/);
      await file("a-picture.png").scrollIntoViewIfNeeded();
      await page.waitForFunction(() => document.querySelector(".pictures img").naturalWidth > 0);
      assert.equal(await file("deps.lock").locator("[open], .code").count(), 0);
      await file("deps.lock").locator("summary").click();
      await line("deps.lock", "50").waitFor();

      await page.getByRole("button", { name: "Fold all" }).dblclick();
      assert.equal(await page.locator(".file > [open]").count(), 0);
      await page.getByRole("button", { name: "Unfold all" }).dblclick();
      await file("long.txt").scrollIntoViewIfNeeded();
      for (const rest of ["1501 lines to go", "501 lines to go"]) {
        await file("long.txt").getByRole("row", { name: `Show more ${rest}` }).getByRole("button").dblclick();
      }
      await line("long.txt", "2500").waitFor();
      assert.equal(await file("long.txt").locator(".code").count(), 2500);

      await file("count.py").locator(".comment").getByText("# in words").waitFor();
      for (const gap of ["46 unchanged lines", "26 unchanged lines", "6 unchanged lines", "The lines below"]) {
        await file("count.py").getByRole("button", { name: `↕ ${gap}` }).dblclick();
      }
      await line("count.py", "x73 = 73").waitFor();
      const numbers = await file("count.py").locator(".number:not(.removed) .new").allInnerTexts();
      assert.deepEqual(numbers, Array.from({ length: 73 }, (_, index) => `${index + 1}`));

      await file("long.txt").getByLabel("Viewed").check();
      await file("count.py").getByRole("button", { name: "Comment on line 50" }).dblclick();
      await page.keyboard.type("Shout it");
      await file("count.py").getByRole("button", { name: "Comment on line 70" }).click();
      await page.keyboard.type("Out of sight");
      await page.getByRole("button", { name: "Side by side" }).dblclick();
      await file("count.py").locator(".split tr:has(.removed):has(.added)").waitFor();
      await page.screenshot({ path: `${given.screenshots}/card-split.png`, fullPage: true });
      await page.reload();
      assert.equal(await file("count.py").locator(".editor textarea").inputValue(), "Shout it");
      assert.equal(await file("long.txt").locator("[open]").count(), 0);
      assert.equal(await page.getByLabel("Comment on count.py, line 70").inputValue(), "Out of sight");
      await page.locator(".elsewhere").getByRole("button", { name: "Remove" }).dblclick();
      await page.getByText("1 comment goes with a revision").waitFor();
      await press("Revise");

      await page.getByText("Revised.").waitFor();
      await look(page);
      await page.screenshot({ path: `${given.screenshots}/card-revised.png`, fullPage: true });
      assert.deepEqual(await page.locator(".file:visible summary code").allInnerTexts(), ["count.py", "heard"]);
      await page.getByText("The whole result").click();
      assert.ok(await file("long.txt").getByLabel("Viewed").isChecked());
      await page.getByText("Edit the commit message").click();
      await page.getByLabel("Commit message").fill("Count in words");
      await press("Approve and land");
      await page.getByText("Nothing waits for you").waitFor();
    },

    async large() {
      await page.setViewportSize({ width: 375, height: 700 });
      assert.equal(await page.locator(".file").count(), 500);
      assert.match(await page.innerText(".toolbar"), /500 files\s+\+20000 −0/);
      assert.equal(await page.locator(".code").count(), 0);
      const last = "src/part11/file599.rs";
      await file(last).locator("summary").click();
      await line(last, "let value40 = 599;").scrollIntoViewIfNeeded();
      assert.equal(await page.locator(".code").count(), 40);
      const { y } = await page.getByRole("button", { name: "Approve and land" }).boundingBox();
      assert.ok(y > 0 && y < 150, `the verdict is at ${y}`);
      await page.screenshot({ path: `${given.screenshots}/card-large-scrolled.png` });
    },

    async document() {
      await page.locator(".passage", { hasText: "Ten dollars." }).getByRole("button").dblclick();
      await page.keyboard.type("Too dear");
      await press("Revise");
      await page.locator(".code.added").getByText("Nine dollars.").waitFor();

      await page.goto(`${base}brief`);
      await page.locator(".waiting-list").getByText("Write the __init__.py battlecard").waitFor();
      await page.goto(`${base}schedules`);
      assert.match(await page.innerText("tbody time"), /Jan 1, \d+, 09:00\sAM GMT\+9/);

      await page.goto(`${given.url}/?token=${given.viewer}`);
      await page.getByRole("link", { name: "Stay operator" }).click();
      await page.getByText("Signed in as operator").waitFor();
      await page.goto(`${given.url}/?token=${given.viewer}`);
      await page.getByRole("link", { name: "Switch to token:vi" }).click();
      await page.getByText("Signed in as token:vi").waitFor();
      await page.locator(".switcher summary").click();
      await page.getByRole("button", { name: "Sign out" }).dblclick();
      await page.getByText("You are signed out").waitFor();
      assert.equal((await page.goto(`${base}inbox`)).status(), 401);
    },
  };
  await stories[given.story]();
});
