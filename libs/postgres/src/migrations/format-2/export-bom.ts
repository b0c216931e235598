import type { Migration } from '../migration.js';

export const exportBom: Migration = {
  name: 'ExportBom1798416000003',
  tables: `
    alter table runfeed.exports add column bom boolean not null default false;`,
};
