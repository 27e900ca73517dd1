export * from "./playwright.js";
export { globalSetup as default } from "./playwright.js";
