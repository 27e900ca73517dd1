// The little that is used of Vitest, which is too large to install for its types. check-dist runs the real one.
declare module "vitest" {
  export function beforeEach(hook: (context: { onTestFailed: (handler: () => Promise<void>) => void }) => void): void;
}
