export * from './attempts.js';
export * from './change-webhook.js';
export * from './read-webhooks.js';
export * from './scans.js';
export * from './turns.js';
