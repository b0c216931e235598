export { AccessModule } from './access.module.js';
export { Authenticator } from './authenticator.js';
export { KeyChecker } from './key-checker.js';
export { KeyWatcher } from './key-watcher.js';
export { authorize, Caller, callerOf, Requires } from './key.guard.js';
export * from './secrets.js';
export { UnreadableSecret, Vault } from './vault.js';
export { WorkspaceLimits } from './workspace-limits.js';
