import { expect, test } from "neo-harness/playwright";

test.beforeEach(async ({ page }) => {
  await page.goto("/");
  await page.getByLabel("Name").fill("world");
});

test("the page greets by name", async ({ page, stack }) => {
  await page.getByRole("button").click();
  await expect(page.getByRole("status")).toHaveText("Hello, world!");
  await stack.service("api").waitForLog(/name=world 200/);
});

test("the page gets through an outage of the API", async ({ page, stack }) => {
  await stack.service("api").whileStopped(async () => {
    await page.getByRole("button").click();
    await expect(page.getByRole("status")).toHaveText("The API is down.");
  });
  await page.getByRole("button").click();
  await expect(page.getByRole("status")).toHaveText("Hello, world!");
});
