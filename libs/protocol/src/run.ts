import type { RunEnvelope } from './schemas/envelope.js';
import type { Run } from './schemas/replies.js';

/** A run as history shows it: the fields of its latest envelope, flat. */
export function runOf(envelope: RunEnvelope): Run {
  const { id: _eventId, run_id, entry, ts, ...fields } = envelope;
  return { id: run_id, ...fields, ...entry, started_at: entry.started_at ?? ts, updated_at: ts };
}
