import { Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { Database } from '#postgres';
import type { Principal } from '#protocol';
import { Loop } from '#runtime';
import { keyIdOf } from './secrets.js';

const SAVE_EVERY_MS = 2000;

/** A row that is locked is being changed, or saved by another process, and is not worth a wait. */
const SAVE = `
  update runfeed.keys set used_at = now() where ctid = any (array(
    select k.row_id from unnest($1::text[]) used (id), lateral (
      select ctid as row_id from runfeed.keys
      where (workspace_id, name) = (split_part(id, '/', 1), substr(id, strpos(id, '/') + 1))
        and coalesce(used_at < now() - interval '25 s', true)
      for no key update skip locked
    ) k))`;

/** Gathers the keys that were used, and saves their `used_at` in one statement, away from any request. */
@Injectable()
export class KeyUses implements OnModuleInit, OnApplicationShutdown {
  private readonly loop = new Loop('Saving when keys were used', () => this.save());
  private readonly used = new Set<string>();

  constructor(private readonly database: Database) {}

  note(principal: Principal): void {
    this.used.add(keyIdOf(principal));
  }

  onModuleInit(): void {
    this.loop.start();
  }

  onApplicationShutdown(): Promise<void> {
    return this.loop.stop();
  }

  private async save(): Promise<number> {
    const keyIds = [...this.used];
    this.used.clear();
    if (keyIds.length > 0) await this.database.main.query(SAVE, [keyIds]);
    return SAVE_EVERY_MS;
  }
}
