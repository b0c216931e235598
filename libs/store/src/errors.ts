import { Problem } from '#protocol';

/** SQLSTATEs, or their classes, after which the same statement may work: the server is away, busy or read-only. */
const PASSING_STATES = ['08', '25006', '25P03', '28', '3D000', '40', '53', '55P03', '55000', '57', '58'];

export const LOCK_NOT_AVAILABLE = '55P03';
const QUERY_CANCELED = '57014';

/** The SQLSTATE, if the server itself refused the statement. */
export function sqlStateOf(error: unknown): string | undefined {
  const { code, severity } = (error instanceof DatabaseUnavailable ? error.cause : error) as Record<string, unknown>;
  return typeof code === 'string' && severity !== undefined ? code : undefined;
}

export class DatabaseUnavailable extends Problem {
  constructor(override readonly cause: unknown) {
    const detail =
      sqlStateOf(cause) === QUERY_CANCELED
        ? 'The read took too long. Narrow its window, or try again.'
        : 'PostgreSQL is out of reach or busy. Try again shortly.';
    super('unavailable', detail);
  }
}

/** Sorts a driver's error. What is not `DatabaseUnavailable` is a fault that no retry will mend. */
export function rethrowSorted(error: unknown): never {
  if (error instanceof Problem || error instanceof TypeError) throw error;
  const state = sqlStateOf(error);
  if (state !== undefined && !PASSING_STATES.some((passing) => state.startsWith(passing))) throw error;
  throw new DatabaseUnavailable(error);
}
