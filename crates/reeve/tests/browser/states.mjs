// A person finishes work with nothing but the pages. Every press is a double click, followed by a reload and Back.

import assert from "node:assert/strict";
import { browse, given, look } from "./browser.mjs";

await browse(async (page, base) => {
  let writes = 0;
  page.on("request", (request) => (writes += Number(request.method() !== "GET")));
  const sees = (text) => page.locator("main").getByText(text).first().waitFor();
  const is = (status) => page.locator(`.masthead [data-status=${status}]`).waitFor();
  const open = async (name) => {
    const from = page.url();
    await page.locator("main").getByRole("link", { name }).first().click();
    await page.waitForURL((url) => url.href !== from);
  };
  const sendsNobodyAway = async () => assert.doesNotMatch(await page.innerText("main"), /reeve (task|decision|budget|session)|--max/);

  async function press(name) {
    const button = page.getByRole("button", { name }).first();
    await button.waitFor();
    await look(page);
    await sendsNobodyAway();
    const before = writes;
    const answered = page.waitForResponse((response) => response.request().method() !== "GET");
    await button.dblclick();
    await answered;
    await page.locator("#toast:not(:empty), .refusal:not(:empty)").first().waitFor();
    await page.locator("form[aria-busy]").waitFor({ state: "detached" });
    await page.waitForLoadState();
    const address = page.url();
    await page.reload();
    await page.goBack();
    // The page that Back returns to may reload itself, which cuts this navigation short.
    await page.goto(address).catch((error) => {
      if (!error.message.includes("interrupted by another navigation")) throw error;
      return page.goto(address);
    });
    assert.equal(writes, before + 1, `${name} acts once`);
  }

  async function add(name, { starts = true, cap, check } = {}) {
    await page.goto(`${base}new-task`);
    await page.getByLabel("What do you want done?").fill(`Fix ${name}`);
    await page.getByLabel("Who does it").selectOption({ label: "Fix or change code (code_remediation)" });
    await page.getByLabel("Start it at once").setChecked(starts);
    if (cap) await page.getByLabel("Cap, in dollars").fill(cap);
    await page.getByText("More options").click();
    if (check) await page.getByLabel("Check to run").fill(check);
    await press("Add the task");
    return page.url();
  }

  async function approve(task) {
    await page.goto(task);
    await is("review");
    await open("Open the card");
    await press("Approve and land");
    await page.goto(task);
    await is("done");
  }

  const stories = {
    async moving() {
      const queued = await add("queued", { starts: false });
      await press("start");
      await approve(queued);

      const slow = await add("slow", { starts: false });
      await press("pause");
      await is("paused");
      await page.getByText("Tell its agent something").click();
      await page.getByLabel("Message").fill("hurry up");
      await press("Send the message");
      await press("Queue for a session");
      await is("queued");
      await page.goto(`${base}sessions`);
      await page.getByLabel("Cap for all its runs").fill("4");
      await press("Start a session");
      await approve(slow);

      const cancelled = await add("cancelled");
      await open("Open the card");
      await page.getByLabel("Note").fill("not like this");
      await press("Reject");
      await page.goto(cancelled);
      await sees("not like this");
      await press("restart");
      await approve(cancelled);
      await page.getByText("Undo it with a new commit").click();
      await press("Revert it");
      await sees("Reverted");
    },

    async stuck() {
      const capped = await add("capped", { cap: "0.02" });
      await is("blocked");
      assert.equal(await page.locator("main").getByText("this run is estimated at").count(), 1);
      await open("Open the card");
      await page.getByLabel("Cap, in dollars").fill("3");
      await press("Save and try again");
      await approve(capped);

      const asking = await add("asking");
      await sees("Which colour for __init__.py?");
      assert.equal(await page.locator(".masthead .primary").count(), 0);
      await open("Answer it");
      await page.getByLabel("Note").fill("the blue one");
      await press("Answer");
      await approve(asking);
      assert.match(await page.innerText(".thread"), /asked.*Which colour.*answered.*the blue one/s);

      const failing = await add("failing");
      await is("failed");
      await page.goto(`${base}inbox`);
      await sees("no such model");
      await page.getByLabel("Model").fill("m");
      await press("Save and try again");
      await approve(failing);

      await add("unchecked", { check: "false" });
      await open("Open the card");
      await page.locator(".queue").getByText("check failed").waitFor();
      await look(page);
      const before = writes;
      await page.keyboard.press("a");
      await page.getByText("Land it anyway…").dblclick();
      assert.equal(writes, before);
      await page.reload();
      await page.getByText("Land it anyway…").click();
      await press("Land it as it is");
      await sees("Nothing waits for you");
    },

    async entangled() {
      const left = await add("left");
      await is("review");
      const right = await add("right");
      await is("review");
      await approve(left);
      await page.goto(right);
      await open("Open the card");
      await press("Approve and land");
      await sees("It could not land.");
      await page.goto(right);
      await is("review");
      await open("Open the card");
      await sees("the version that you approved");
      await press("Approve and land");

      const needed = await add("needed");
      await is("failed");
      await page.getByLabel("Model").fill("m");
      await press("Save for its next run");
      await press("resume");
      await approve(needed);

      const marked = await add("careless");
      await open("Open the card");
      await sees("conflict markers");
      assert.equal(await page.getByRole("button", { name: "Approve and land" }).count(), 0);
      await page.goto(marked);
      await press("resolve");
    },

    async waiting() {
      await page.goto(`${base}tasks/${given.after}`);
      await is("blocked");
      assert.equal(await page.getByRole("button", { name: "resume" }).count(), 0);
      await page.goto(`${base}inbox`);
      await page.getByLabel("Model").fill("m");
      await press("Save and try again");
      await approve(`${base}tasks/${given.needed}`);
      await approve(`${base}tasks/${given.after}`);

      const setDailyCap = async (dollars) => {
        await page.getByLabel("Dollars a day").first().fill(dollars);
        await press("Save the workspace's caps");
      };
      await page.goto(`${base}spend`);
      await setDailyCap("0.05");
      const later = await add("later");
      await open("Open the card");
      await open("Change the caps");
      await setDailyCap("20");
      await page.goto(`${base}inbox`);
      await press("Save and try again");
      await approve(later);
    },

    async planned() {
      await page.goto(`${base}new-plan`);
      await page.getByLabel("What is the goal?").fill("Unblock the launch");
      await page.getByLabel("Pattern").selectOption("unblock");
      await page.getByLabel("Cap for each run").fill("0.9");
      await press("Make a plan");
      const plan = page.url();
      await open("Open the card");
      await press("Approve the plan");
      await sees("This plan has not started");
      await page.goto(`${base}inbox`);
      await sees("has not been started");
      await open("Run under one cap");
      await page.getByLabel("Cap for all its runs").fill("4");
      await page.getByLabel("Build on results").check();
      await press("Start a session");
      await page.goto(plan);
      await sees("3 results wait");
      await page.getByRole("link", { name: "Open the card" }).last().click();
      await page.waitForURL(/inbox/);
      await look(page);
      await page.getByLabel("Note").fill("half a thought");
      await open("Approve it with those below…");
      await page.locator(".has-draft:visible").waitFor();
      assert.equal(await page.locator("[data-many]:checked").count(), 2);
      await page.goBack();
      await look(page);
      assert.equal(await page.getByLabel("Note").inputValue(), "half a thought");
      await page.getByLabel("Note").fill("");
      await page.goto(plan);
      await open("Approve several…");
      await sees("Approve 3 results");
      await press("Approve those that are ticked");
      await sees("Nothing waits for you");
    },
  };
  await stories[given.story]();
});
