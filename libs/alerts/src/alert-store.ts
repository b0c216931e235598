import { Column, Entity } from 'typeorm';
import { Etag, NamedEntity } from '#postgres';
import { auditDraft, type AlertChange, type Draft, type Principal } from '#protocol';
import { consoleLink } from './console-link.js';
import type { LateRuns } from './late-runs.js';
import { thresholdOf, type Rule, type Span } from './rule.js';

@Entity('alert_rules')
export class AlertEntity extends NamedEntity {
  @Column('jsonb') rule!: Rule;
  @Column('boolean') firing!: boolean;
  @Column('float8', { nullable: true }) value!: number | null;
  @Column('text', { nullable: true }) note!: string | null;
  @Column('boolean') too_broad!: boolean;
  @Column('jsonb') late!: LateRuns[];
  @Column('bigint') seen_seq!: number;
  @Column('timestamptz') watched_since!: Date;
  @Column('timestamptz', { nullable: true }) clear_since!: Date | null;
  @Column('timestamptz', { nullable: true }) evaluated_at!: Date | null;
  @Column('timestamptz', { nullable: true }) changed_at!: Date | null;
  @Column('timestamptz') due_at!: Date;
  @Column('uuid') lease_token!: string;
  @Column('timestamptz', { nullable: true }) leased_until!: Date | null;
  @Etag('t.rule') etag!: string;
}

/** Who makes a change, and where the links in its events lead. */
export interface Author {
  by: Principal;
  publicUrl: string | undefined;
}

export function changeDraft(
  type: 'alert.fired' | 'alert.resolved',
  { by, publicUrl }: Author,
  { workspace_id, name, rule, value }: Pick<AlertEntity, 'workspace_id' | 'name' | 'rule' | 'value'>,
  { window, reason, note }: Pick<AlertChange, 'reason' | 'note'> & { window?: Span },
): Draft {
  const { metric, window_seconds } = rule;
  const url = consoleLink(publicUrl, workspace_id, rule, window);
  const data: AlertChange = { metric, value, ...thresholdOf(rule), window_seconds, url, reason, note };
  return auditDraft(type, by, workspace_id, { name, data });
}
