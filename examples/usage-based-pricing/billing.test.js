const assert = require("node:assert");
const { test } = require("node:test");
const { bill } = require("./billing");

test("a flat plan costs the same whatever is used", () => {
  assert.equal(bill({ plan: "starter", calls: 900_000 }), 49);
});
