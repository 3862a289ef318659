// A person finishes work with nothing but the pages.

import assert from "node:assert/strict";
import { browse, given, look } from "./browser.mjs";
import { personAt } from "./person.mjs";

await browse(async (page, base) => {
  const { press, sees, is, open, writes } = personAt(page);

  async function add(name, { starts = true, cap, check, after } = {}) {
    await page.goto(after ?? `${base}new-task`);
    if (after) await open("Add a task after it");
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
      const before = writes();
      await page.keyboard.press("a");
      await page.getByText("Land it anyway…").dblclick();
      assert.equal(writes(), before);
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
      const needed = await add("needed", { starts: false });
      const after = await add("after", { after: needed });
      await page.goto(needed);
      await press("start");
      await page.goto(after);
      await is("blocked");
      assert.equal(await page.getByRole("button", { name: "resume" }).count(), 0);
      await page.goto(`${base}inbox`);
      await page.getByLabel("Model").fill("m");
      await press("Save and try again");
      await approve(needed);
      await approve(after);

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

    async unrouted() {
      const vague = async (name) => {
        await page.goto(`${base}new-task`);
        await page.getByLabel("What do you want done?").fill(`Zorble the quux ${name}`);
        await press("Add the task");
        const task = page.url();
        await is("blocked");
        await open("Open the card");
        await sees("Who takes it");
        return task;
      };
      const guessed = await vague("guessed");
      await press("Take the best guess");
      await approve(guessed);

      const chosen = await vague("chosen");
      await page.getByText("Hand it to another agent").click();
      await page.getByLabel("To").selectOption({ label: "Fix or change code (code_remediation)" });
      await press("Hand it off");
      await approve(chosen);
    },

    async abandoned() {
      const asking = await add("asking");
      await open("Answer it");
      await press("Cancel the task");
      await page.goto(asking);
      await is("cancelled");

      const agreed = await add("unsure");
      await open("Answer it");
      await press("Say yes");
      await page.goto(agreed);
      await open("Open the card");
      await page.getByLabel("Note").fill("once more");
      await press("Revise");
      await approve(agreed);

      const paused = await add("paused", { starts: false });
      await press("pause");
      await page.getByText("Change its cap, model or check").click();
      await press("Save and run");
      await approve(paused);

      const needed = await add("needed", { starts: false });
      const after = await add("after", { after: needed });
      await page.goto(needed);
      await press("start");
      await is("failed");
      await open("Open the card");
      await press("Go on without it");
      await approve(after);

      const failing = await add("failing", { starts: false });
      const dropped = await add("dropped", { after: failing });
      await page.goto(failing);
      await press("start");
      await is("failed");
      await open("Open the card");
      await press("Cancel it and all that waits");
      for (const task of [failing, dropped]) {
        await page.goto(task);
        await is("cancelled");
      }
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
