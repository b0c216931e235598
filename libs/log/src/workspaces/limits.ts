import { Column, Entity, PrimaryColumn } from 'typeorm';
import { Etag } from '#postgres';
import { NO_LIMITS, type Limits } from '#protocol';
import type { Edit } from '../write/edit.js';

@Entity('limits')
export class LimitsEntity implements Limits {
  @PrimaryColumn('text') workspace_id!: string;
  @Column('int', { nullable: true }) writes_per_second!: number | null;
  @Column('int', { nullable: true }) max_streams!: number | null;
  @Column('int', { nullable: true }) max_streams_per_key!: number | null;
  @Column('bigint', { nullable: true }) event_retention_seconds!: number | null;
  @Column('bigint', { nullable: true }) run_retention_seconds!: number | null;
  /** Processes poll for the limits that have a later version than they have seen. */
  @Column('bigint', { select: false }) version!: number;
  /** The time up to which the workspace's writes have used up its rate. */
  @Column('timestamptz', { select: false }) paid_until!: Date;
  @Etag(
    Object.keys(NO_LIMITS)
      .map((column) => `t.${column}`)
      .join(),
  )
  etag!: string;
}

/** Also resets the workspace's write credit. */
export async function setLimits(edit: Edit, limits: Limits): Promise<void> {
  const row = {
    workspace_id: edit.workspaceId,
    ...limits,
    version: () => 'runfeed.next_key_version()',
    paid_until: () => `'-infinity'`,
  };
  await edit.repository(LimitsEntity, { data: limits }).upsert(row, ['workspace_id']);
}
