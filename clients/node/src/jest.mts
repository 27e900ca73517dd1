export * from "./jest.js";
export { globalSetup as default } from "./jest.js";
