import { useEffect, useId, useRef, useState, type ReactNode } from 'react';
import type { Runfeed } from '#client';
import type { DeadLetter, Resend } from '#protocol';
import { withVerbatim } from '#protocol/exact-json';
import { ActionButton } from '../shared/actions.js';
import { formatCount, formatTime, plural } from '../shared/format.js';
import { ListTable, usePagedList } from '../shared/lists.js';
import { REFRESH_MS, type Cursor } from './cursor.js';

/** Each letter holds a whole event, so pages are short, and are read again rarely while none is being sent. */
const PAGE_SIZE = 20;
const IDLE_REFRESH_MS = 15_000;

function EventCell({ letter: { seq, event } }: { letter: DeadLetter }): ReactNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <th scope="row" className="cursor-letter">
      <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
        <summary>
          {formatCount(seq)} · {event.type}
          {'name' in event && event.name && ` · ${event.name}`}
        </summary>
        {isOpen && <pre>{withVerbatim(JSON.stringify(event, null, 2))}</pre>}
      </details>
    </th>
  );
}

interface Props {
  client: Runfeed;
  /** The path of the webhook or the consumer. */
  path: string;
  cursor: Cursor;
  mayChange: boolean;
  /** Ends the sentence "… will be sent again". Without it, nothing can be sent. */
  when: string | undefined;
  onDeleted: () => void;
}

export function DeadLetters({ client, path, cursor, mayChange, when, onDeleted }: Props): ReactNode {
  const [isSending, setSending] = useState(false);
  const [notice, setNotice] = useState<string>();
  const list = usePagedList<DeadLetter>(client, 'dead_letters', {
    path: `${path}/dead-letters?limit=${PAGE_SIZE}`,
    refreshMs: isSending ? REFRESH_MS : IDLE_REFRESH_MS,
    revision: cursor.dead_letters,
    exact: true,
  });
  useEffect(() => setSending(list.items.some(({ resending }) => resending)), [list.items]);
  const [heading, headingId] = [useRef<HTMLHeadingElement>(null), useId()];

  const change = (action: () => Promise<string>): Promise<boolean> => {
    setNotice(undefined);
    return list.change(async () => setNotice(await action()));
  };
  const resend = (seqs?: number[]) =>
    change(async () => {
      const { resending } = await client.request<Resend>('POST', `${path}/dead-letters/retry`, { body: { seqs } });
      return `${plural(resending, 'dead letter')} will be sent again ${when}. One that fails again stays here.`;
    });
  const remove = async ({ seq }: DeadLetter): Promise<void> => {
    if (!confirm(`Delete dead letter ${formatCount(seq)}? It was never handled, and this may be its last copy.`))
      return;
    await change(async () => {
      await client.request('DELETE', `${path}/dead-letters/${seq}`);
      heading.current?.focus();
      onDeleted();
      return `Deleted dead letter ${formatCount(seq)}.`;
    });
  };
  const maySend = mayChange && when !== undefined;

  return (
    <section className="cursor-letters" aria-labelledby={headingId}>
      <div className="manage-head">
        <h2 id={headingId} ref={heading} tabIndex={-1}>
          Dead letters
        </h2>
        {maySend && list.items.length > 0 && <ActionButton action={() => resend()}>Send all again</ActionButton>}
      </div>
      <p className="cursor-notice" role="status">
        {notice}
      </p>
      <ListTable
        list={list}
        columns={['Event', 'Last failure', 'Actions']}
        empty={
          cursor.max_attempts === null
            ? 'None. With no limit on attempts, no event is passed over.'
            : `None. An event lands here after ${plural(cursor.max_attempts, 'failed attempt')}.`
        }
        row={(letter) => (
          <tr key={letter.seq}>
            <EventCell letter={letter} />
            <td className="manage-prose">
              {letter.error ?? 'No reason was given.'}
              <small title={letter.failed_at}>
                {formatTime(letter.failed_at)} · {plural(letter.attempts, 'attempt')}
              </small>
              {letter.resending && <span className="status cancelled">Waits to be sent again</span>}
            </td>
            <td className="manage-actions">
              {maySend && <ActionButton action={() => resend([letter.seq])}>Send again</ActionButton>}
              {mayChange && (
                <ActionButton className="danger" action={() => remove(letter)}>
                  Delete
                </ActionButton>
              )}
            </td>
          </tr>
        )}
      />
    </section>
  );
}
