// Headless Chromium, signed in by the printed link. `given` is what the Rust test passes.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

export const given = JSON.parse(process.argv[2]);
export const tools = createRequire(`${given.tools}/`);

/** Waits as a person does, who looks at a page before pressing a key on it. */
export async function look(page) {
  await page.waitForLoadState();
  await page.locator("button[aria-disabled]").first().waitFor({ state: "detached" });
}

/** Runs `walk` in a page, and fails if the page threw, broke its policy or called another host. */
export async function browse(walk) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await tools("playwright-core").chromium.launch({ executablePath });
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, reducedMotion: "reduce", locale: "en-US", timezoneId: given.timezoneId });
  const faults = [];
  page.setDefaultTimeout(120000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(given.url) || faults.push(`called ${request.url()}`));
  page.on("dialog", (dialog) => (dialog.type() === "confirm" ? dialog.accept() : faults.push("a script ran")));
  try {
    await page.goto(`${given.url}/?token=${given.token}`);
    await walk(page, page.url().replace(/inbox.*/, ""));
  } catch (error) {
    throw new Error(`at ${page.url()}:\n${await page.innerText("body")}`, { cause: error });
  } finally {
    await browser.close();
  }
  if (faults.length) throw new Error(faults.join("\n"));
}
