// ESM gets the CommonJS classes, so that `instanceof` holds across both.
export * from "./index.js";
