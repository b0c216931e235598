import type { AlertInput } from '#protocol';
import { explain, hasStatus, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';

const ALERT = { metric: 'error_rate', above: 0.08, window_seconds: 60, min_count: 20 } satisfies AlertInput;

/** One that is there stays as its user has changed it. The demo plays without one too, as when there is no room. */
export async function addAlert(session: Session): Promise<void> {
  try {
    await session.runfeed.manage.alerts.save('demo-errors', ALERT, { ifNew: true });
  } catch (error) {
    if (!hasStatus(error, 412)) note(`The demo has no alert. ${explain(error)}`);
  }
}
