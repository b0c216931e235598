import { Column, Entity } from 'typeorm';
import { Etag, NamedEntity, repositoryOn, type Queryable } from '#postgres';
import { Problem } from '#protocol';

@Entity('connections')
export class ConnectionEntity extends NamedEntity {
  @Column('uuid') id!: string;
  /** The vault has encrypted it. */
  @Column('text') url!: string;
  @Column('boolean') superuser!: boolean;
  @Column('timestamptz') created_at!: Date;
  @Etag('t.url, t.superuser') etag!: string;
}

export async function findConnection(db: Queryable, workspace_id: string, name: string): Promise<ConnectionEntity> {
  const found = await repositoryOn(db, ConnectionEntity).findOneBy({ workspace_id, name });
  if (!found) throw new Problem('not_found', 'This workspace has no such connection. Check its name.');
  return found;
}
