import type { Migration } from '../migration.js';

export const outboxFloor: Migration = {
  name: 'OutboxFloor1798416000009',
  tables: `
alter table runfeed.ledger_head
  add outbox_floor bigint not null default 0,
  add pending_id bigint not null default 0,
  add pending_xact xid8 not null default '0';`,
};
