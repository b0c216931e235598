import type { ReactNode } from 'react';
import type { Webhook } from '#protocol';
import { RewindPanel } from '../cursors/cursor-parts.js';
import { isKeyFault, REFRESH_MS } from '../cursors/cursor.js';
import { DeadLetters } from '../cursors/dead-letters.js';
import { formatCount, formatDuration, formatTime } from '../shared/format.js';
import { InlineForm } from '../shared/forms.js';
import { ListTable, useList } from '../shared/lists.js';
import type { Session } from '../shell/session.js';
import { answerOf, type Webhooks } from './use-webhooks.js';

const OVERLAPS = { 'an hour': 3600, 'a day': 86_400, 'a week': 604_800, 'no longer': 0 };

interface DetailProps extends Session {
  webhook: Webhook;
  webhooks: Webhooks;
}

export function WebhookDetail({ client, me, webhook, webhooks }: DetailProps): ReactNode {
  const attempts = useList(client.manage.webhooks.attempts, [webhook.id], { refreshMs: REFRESH_MS });
  const isAlive = !isKeyFault(webhook.disabled_reason);
  const when = webhook.state === 'active' ? 'shortly' : 'once you resume it';
  return (
    <>
      {!me.read_only && isAlive && (
        <div className="cursor-tools">
          <RewindPanel cursor={webhook} rewind={(afterSeq) => webhooks.rewind(webhook, afterSeq)} />
          <section className="panel">
            <h2>Secret</h2>
            <small>While the two overlap, each request is signed with both.</small>
            <InlineForm
              submit="Rotate"
              onSubmit={(field, send) => webhooks.rotate(webhook, Number(field('overlap')), send)}
            >
              <label>
                Keep the old secret
                <select name="overlap">
                  {Object.entries(OVERLAPS).map(([label, seconds]) => (
                    <option key={seconds} value={seconds}>
                      {label}
                    </option>
                  ))}
                </select>
              </label>
            </InlineForm>
          </section>
        </div>
      )}
      <DeadLetters client={client} cursor={webhook} mayChange={!me.read_only} when={isAlive ? when : undefined} />
      <h2>Latest attempts</h2>
      <ListTable
        list={attempts}
        columns={['Time', 'Event', 'Outcome', 'Took']}
        empty="Nothing has been sent yet."
        row={(attempt) => (
          <tr key={attempt.id}>
            <td title={attempt.at}>{formatTime(attempt.at)}</td>
            <td title={attempt.event_id}>{attempt.seq === 0 ? 'Test' : formatCount(attempt.seq)}</td>
            <td className="webhook-outcome">
              <span className={`status ${attempt.ok ? 'success' : 'error'}`}>
                {attempt.ok ? 'Delivered' : 'Failed'}
              </span>
              <small>{answerOf(attempt)}</small>
            </td>
            <td>{formatDuration(attempt.duration_ms)}</td>
          </tr>
        )}
      />
    </>
  );
}
