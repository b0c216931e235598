import type { Migration } from '../migration.js';

/** It changed only functions. */
export const itemTraces: Migration = {
  name: 'ItemTraces1798416000002',
  tables: ``,
};
