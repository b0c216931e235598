import type { ObjectLiteral, ObjectType } from 'typeorm';
import { repositoryOn, type Queryable } from '#postgres';
import { auditDraft, type AuditType, type Principal } from '#protocol';
import { audited, type Change } from './audited.js';

/** One resource, and who asks about it. The name is empty if the workspace has only one such, as with its limits. */
export interface Target {
  by: Principal;
  workspaceId: string;
  name: string;
}

/** What a change says in its audit event. */
export interface Audit {
  /** In place of the edit's own. */
  type?: AuditType;
  data?: object;
  visible_to?: string[];
}

/** Changes one resource, in the same commit as its audit event. */
export class Edit implements Target {
  readonly by: Principal;
  readonly workspaceId: string;
  readonly name: string;

  constructor(
    private readonly db: Queryable,
    { by, workspaceId, name }: Target,
    private readonly type: AuditType,
  ) {
    [this.by, this.workspaceId, this.name] = [by, workspaceId, name];
  }

  /** Gives the row that the change returns. If it returns none, no event is written. */
  commit<Row extends object>({
    type = this.type,
    data,
    visible_to = [],
    ...change
  }: Change & Audit): Promise<Row | undefined> {
    const event = auditDraft(type, this.by, this.workspaceId, { name: this.name || undefined, data, visible_to });
    return audited(this.db, event, change);
  }

  /** Gives a repository whose `insert`, `update`, `upsert` or `delete` is the change. Steps find its row in `changed`. */
  repository<Entity extends ObjectLiteral>(
    entity: ObjectType<Entity>,
    more: Omit<Change, 'sql' | 'values'> & Audit = {},
  ) {
    const query = async <Row extends object>(sql: string, values: unknown[] = []): Promise<Row[]> => {
      const row = await this.commit<Row>({ ...more, sql: `${sql.replace(/ RETURNING .*$/, '')} returning *`, values });
      return row ? [row] : [];
    };
    return repositoryOn({ query }, entity);
  }
}
