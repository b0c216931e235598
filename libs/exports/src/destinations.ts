import { Column, Entity, PrimaryColumn } from 'typeorm';
import { Etag, repositoryOn, type Queryable } from '#postgres';
import { Problem, type Export } from '#protocol';

/** Fills in a run's destination. `{date}` is in the export's time zone. `{time}` is in UTC, so it never repeats. */
export function placeOf(spec: Pick<Export, 'name' | 'destination' | 'format' | 'timezone'>, at: Date): string {
  const { name, destination, format, timezone: timeZone } = spec;
  const parts = new Intl.DateTimeFormat('en', {
    timeZone,
    year: 'numeric',
    month: '2-digit',
    day: '2-digit',
  }).formatToParts(at);
  const date = ['year', 'month', 'day'].map((wanted) => parts.find(({ type }) => type === wanted)?.value).join('-');
  const template = destination.endsWith('/') ? `${destination}${name}-{time}.${format}` : destination;
  return template.replaceAll('{date}', date).replaceAll('{time}', at.toISOString().replace(/[-:]|\.\d+/g, ''));
}

export const isInS3 = (place: string): boolean => place.startsWith('s3://');

/** Checking the prefix is enough, because each folder ends in "/" and no destination contains "..". */
export function checkDestination(destination: string, folders: string[]): void {
  if (folders.some((folder) => destination.startsWith(folder))) return;
  const allowed = folders.length > 0 ? `only in ${folders.slice(0, 10).join(', ')}` : 'nowhere yet';
  throw new Problem(
    'forbidden',
    `This workspace may write ${allowed}. An operator can allow more with PUT /v1/destinations.`,
  );
}

@Entity('destinations')
export class DestinationsEntity {
  @PrimaryColumn('text') workspace_id!: string;
  @Column('text', { array: true }) folders!: string[];
  @Etag('t.folders') etag!: string;
}

export async function readDestinations(db: Queryable, workspace_id: string): Promise<string[]> {
  return (await repositoryOn(db, DestinationsEntity).findOneBy({ workspace_id }))?.folders ?? [];
}

/** Where an export is written. Nothing appears at the destination until `commit`, and then all of it does. */
export interface Sink {
  write: (text: string) => Promise<void>;
  commit: () => Promise<void>;
  /** Removes what was written, unless it was committed. */
  discard: () => Promise<void>;
}

/** Hides the error's own text, because it names the operator's paths and hosts, which a tenant must not see. */
export function sinkFailed(error: unknown): never {
  if (error instanceof Problem) throw error;
  const { code, name } = error as NodeJS.ErrnoException;
  throw new Problem('unavailable', `The destination could not be written (${String(code ?? name).slice(0, 60)}).`);
}
