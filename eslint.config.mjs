import { createRequire } from "node:module";

// scripts/setup installs ESLint under target/, so that the checkout needs no package.json.
const require = createRequire(new URL("target/tools/node/", import.meta.url));
const typescript = ["clients/node/**/*.{ts,mts,cts}"];
const browser = ["supervisor/**/*.js", "examples/playwright/page.js"];

export default [
  { ignores: ["target/", "**/playwright-report/"] },
  require("@eslint/js").configs.recommended,
  ...require("typescript-eslint").configs.strict.map((config) => ({ ...config, files: typescript })),
  { ignores: browser, languageOptions: { globals: require("globals").node } },
  { files: browser, languageOptions: { globals: require("globals").browser } },
];
