export * from "./vitest.js";
export { globalSetup as default } from "./vitest.js";
