export * from './addresses.js';
export { Batcher } from './concurrency/batcher.js';
export { FairLimiter } from './concurrency/fair-limiter.js';
export { Loop } from './concurrency/loop.js';
export { log, OutageLog } from './log.js';
export { counter, gauge, secondsHistogram } from './metrics.js';
export * from './service.js';
export * from './settings.js';
export { PendingBody } from './http/body.js';
