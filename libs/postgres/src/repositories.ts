// TypeORM's repositories, for administration. Their statements run on Runfeed's own pools, so each is one round trip, counts
// against its tenant's share, and can commit together with an audit event.
import { DataSource, getMetadataArgsStorage, PrimaryColumn, QueryResult, VirtualColumn } from 'typeorm';
import type { ObjectLiteral, ObjectType, QueryRunner, Repository } from 'typeorm';
import type { Queryable } from './queryable.js';

/** It only builds statements, and never connects. */
class Entities extends DataSource {
  async load(): Promise<void> {
    // Every class with @Entity() that this process has loaded.
    this.setOptions({ entities: getMetadataArgsStorage().tables.map(({ target }) => target) });
    await this.buildMetadatas();
  }
}

const entities = new Entities({ type: 'postgres', schema: 'runfeed' });

/** This must have finished before the first repository is used. */
export const loadEntities = (): Promise<void> => entities.load();

/** Each call must be a single statement. So `save()`, which opens a transaction, is not available. */
export function repositoryOn<Entity extends ObjectLiteral>(
  db: Queryable,
  entity: ObjectType<Entity>,
): Omit<Repository<Entity>, 'save' | 'remove'> {
  const runner = entities.createQueryRunner();
  const query = async (sql: string, values?: unknown[], isStructured?: boolean): Promise<unknown> => {
    const rows = await db.query(sql, values);
    return isStructured ? Object.assign(new QueryResult(), { records: rows, raw: rows, affected: rows.length }) : rows;
  };
  runner.query = query as QueryRunner['query'];
  return runner.manager.getRepository(entity);
}

/** A hash of these SQL values. It depends on nothing else, so no statement can change them and forget to change it. */
export const etagSql = (values: string): string =>
  `left(encode(sha256(convert_to(json_build_array(${values})::text, 'UTF8')), 'hex'), 24)`;

/** Declares an entity's `etag`, from the SQL values that are its settings. They name its row as `t`. */
export const Etag = (values: string): PropertyDecorator =>
  VirtualColumn('text', { query: (alias) => etagSql(values.replace(/\bt\./g, `${alias}.`)) });

/** The row of a resource that has a name in its workspace. A subclass adds its columns, and declares `etag` with `@Etag`. */
export abstract class NamedEntity {
  @PrimaryColumn('text') workspace_id!: string;
  @PrimaryColumn('text') name!: string;
  abstract etag: string;
}

/** The table of an entity, and a query for the ETag of the row whose primary key is `$1` and, if it has two parts, `$2`. */
export function sqlOfEntity(entity: ObjectType<ObjectLiteral>): { table: string; currentEtag: string } {
  const { tablePath: table, primaryColumns, columns } = entities.getMetadata(entity);
  const etag = columns.find(({ propertyName }) => propertyName === 'etag')?.query?.('t');
  const key = primaryColumns.map(({ databaseName }, index) => `${databaseName} = $${index + 1}`);
  return { table, currentEtag: `select ${etag} from ${table} t where ${key.join(' and ')}` };
}
