import { initial } from './format-1/initial.js';
import { longRuns } from './format-1/long-runs.js';
import { subscribers } from './format-1/subscribers.js';
import { savedQueries } from './format-1/saved-queries.js';
import { fairShares } from './format-2/fair-shares.js';
import { itemTraces } from './format-2/item-traces.js';
import { exportBom } from './format-2/export-bom.js';
import { history } from './format-2/history.js';
import { access } from './format-2/access.js';
import { runControl } from './format-2/run-control.js';
import { cursors } from './format-2/cursors.js';
import { alerts } from './format-2/alerts.js';
import { outboxFloor } from './format-2/outbox-floor.js';
import { clickhouse } from './format-3/clickhouse.js';
import { editClaims } from './format-3/edit-claims.js';
import { groupedSpans } from './format-3/grouped-spans.js';
import { incidents } from './format-3/incidents.js';
import { outages } from './format-3/outages.js';
import { pagers } from './format-3/pagers.js';
import { safeDefaults } from './format-3/safe-defaults.js';
import { reshape, swapRuns } from './format-3/reshape.js';
import { waitingRuns } from './format-3/waiting-runs.js';
import type { Migration } from './migration.js';

/**
 * The migrations of each format, from format 1 on. A released migration never changes. One that only adds goes at the end of
 * the last list. One that reshapes starts a new list, and so a new format.
 */
export const FORMATS: Migration[][] = [
  [initial, longRuns, subscribers, savedQueries],
  [fairShares, itemTraces, exportBom, history, access, runControl, cursors, alerts, outboxFloor],
  [outages, safeDefaults, reshape, swapRuns, editClaims, groupedSpans, clickhouse, pagers, incidents, waitingRuns],
];

export const FORMAT = FORMATS.length;
export const MIGRATIONS = FORMATS.flat();
