export { fingerprintOf, idempotencyConflict, type Item } from './claims.js';
export * from './event-drafter.js';
export * from './plan-write.js';
export * from '../sql/staged.js';
