export { AccessModule } from './access.module.js';
export { KeyChecker } from './key-checker.js';
export { KeyWatcher } from './key-watcher.js';
export { Caller, callerOf, Requires } from './key.guard.js';
export * from './secrets.js';
export { WorkspaceLimits } from './workspace-limits.js';
