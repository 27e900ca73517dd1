// The little that is used of Jest, which provides this module itself. check-dist runs the real one.
declare module "@jest/globals" {
  export function beforeEach(hook: () => Promise<void>, timeout: number): void;
  export function afterEach(hook: () => Promise<void>, timeout: number): void;
}
