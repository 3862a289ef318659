// Pastes an image and drops a file onto a new task, and downloads the file again.

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { browse, given } from "./browser.mjs";
import { personAt } from "./person.mjs";

await browse(async (page, base) => {
  const { press, sees } = personAt(page);
  await page.goto(`${base}new-task`);
  const request = page.getByLabel("What do you want done?");
  await request.fill("Fix what this shows");
  await request.evaluate((field, pixel) => {
    const holding = (file) => {
      const data = new DataTransfer();
      data.items.add(file);
      return data;
    };
    const image = new File([Uint8Array.from(atob(pixel), (letter) => letter.charCodeAt(0))], "image.png");
    field.dispatchEvent(new ClipboardEvent("paste", { clipboardData: holding(image), bubbles: true }));
    field.dispatchEvent(new DragEvent("drop", { dataTransfer: holding(new File(["<b>a,b"], "<b>é.html")), bubbles: true }));
  }, given.pixel);
  const chosen = ["notes.txt", "wrong.txt"].map((name) => ({ name, mimeType: "text/plain", buffer: Buffer.from(name) }));
  await page.getByLabel("Attachments").setInputFiles(chosen);
  await page.getByRole("button", { name: "Remove wrong.txt" }).click();
  const removable = await page.getByRole("button", { name: "Remove" }).allTextContents();
  assert.deepEqual(removable, ["Remove image.png", "Remove <b>é.html", "Remove notes.txt"]);
  await page.getByLabel("Start it at once").uncheck();
  assert.match(await press("Add the task"), /Added/);
  await sees("image.png");
  await sees("notes.txt");
  const downloading = page.waitForEvent("download");
  await page.getByRole("link", { name: "_b_é.html" }).click();
  assert.equal(await text(await (await downloading).createReadStream()), "<b>a,b");
});
