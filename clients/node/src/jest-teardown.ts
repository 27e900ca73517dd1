import { globalTeardown } from "./jest.js";

export default globalTeardown;
