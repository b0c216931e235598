export * from './connections.js';
export * from './destinations.js';
export * from './export-runs.js';
export * from './exports.js';
export type { Named, NameWindow } from './named.js';
export * from './saved-queries.js';
