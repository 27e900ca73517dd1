import assert from "node:assert/strict";
import { test } from "node:test";

const api = `http://127.0.0.1:${process.env.API_PORT}`;

test("a seeded greeting is served", async () => {
  const response = await fetch(`${api}/greetings/fr`);
  assert.deepEqual(await response.json(), { greeting: "Bonjour" });
});

test("an unknown language is not found", async () => {
  const response = await fetch(`${api}/greetings/xx`);
  assert.equal(response.status, 404);
});

test("visits are counted from zero, since every run has its own redis", async () => {
  for (const visits of [1, 2]) {
    const response = await fetch(`${api}/visits`, { method: "POST" });
    assert.deepEqual(await response.json(), { visits });
  }
});
