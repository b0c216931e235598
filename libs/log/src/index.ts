export * from './feed-event.js';
export * from './log-reader.js';
export { SharedLogReader } from './shared-log-reader.js';
