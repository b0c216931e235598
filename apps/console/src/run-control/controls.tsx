import { useState, type ReactNode } from 'react';
import type { Me, Run, Runfeed } from '#client';
import type { Ability } from '#protocol';
import { verbatim } from '#protocol/exact-json';
import type { Send } from '../shared/changes.js';
import { messageOf } from '../shared/format.js';
import { CODE, Editor, Input, type Field } from '../shared/forms.js';
import { hasScopes } from '../shared/scopes.js';
import { isCancelling } from './progress.js';

/** This must agree with the server's rule. A token counts as read-only, whatever it `can` do. */
function mayControl(me: Me, run: Run, ability: Ability): boolean {
  if (me.can) return me.can.includes(ability);
  return !me.read_only && hasScopes(me, 'write') && (me.role !== 'member' || me.name === run.key_name);
}

function dataOf(text: string): unknown {
  try {
    return text.trim() === '' ? undefined : verbatim(text);
  } catch (cause) {
    throw new Error(`The data is not valid JSON: ${messageOf(cause)}. Names and text need double quotes.`, { cause });
  }
}

export function Controls({ client, me, run }: { client: Runfeed; me: Me; run: Run }): ReactNode {
  const [form, setForm] = useState<Ability>();
  const [done, setDone] = useState('');
  const isRunning = run.status === 'running';
  // The cancel of an attempt that will be retried goes to its retry.
  const offers = (ability: Ability): boolean =>
    (isRunning || (ability === 'cancel' && run.will_retry === true)) && mayControl(me, run, ability);
  const target = isRunning ? 'run' : 'retry';
  const open = (ability: Ability): void => {
    setDone('');
    setForm(ability);
  };
  const close = (): void => setForm(undefined);
  const cancel = async (field: Field): Promise<void> => {
    await client.cancel(run.id, { reason: field('reason').trim() || undefined });
    setDone(`Asked the ${target} to stop.`);
  };
  const signal = async (field: Field, send: Send): Promise<void> => {
    const name = field('name').trim();
    const data = dataOf(field('data'));
    // `client.signal` makes a new idempotency key for each call, and a second try must have the first one's.
    await send(({ idempotencyKey: idempotency_key }) =>
      client.request('POST', `/v1/runs/${run.id}/signals`, { body: { name, data, idempotency_key } }),
    );
    setDone(`Sent the signal ${name}.`);
  };

  return (
    <div className="controls">
      <div className="control-buttons">
        {offers('signal') && (
          <button aria-expanded={form === 'signal'} onClick={() => open('signal')}>
            Send a signal…
          </button>
        )}
        {offers('cancel') && (
          // The button stays once a cancel is asked, so that the focus has somewhere to return to.
          <button
            className="danger"
            aria-expanded={form === 'cancel'}
            aria-disabled={isCancelling(run)}
            onClick={() => isCancelling(run) || open('cancel')}
          >
            {isCancelling(run) ? 'Cancelling…' : isRunning ? 'Cancel…' : 'Cancel its retry…'}
          </button>
        )}
        <small aria-live="polite">{done}</small>
      </div>
      {form === 'cancel' && offers(form) && (
        <Editor
          title={isRunning ? 'Cancel this run?' : 'Cancel its retry?'}
          submit={`Cancel the ${target}`}
          dismiss="Keep it running"
          save={cancel}
          close={close}
        >
          <p>Its running children are cancelled too. This cannot be undone.</p>
          <Input label="Reason (optional)" name="reason" maxLength={1000} autoFocus />
        </Editor>
      )}
      {form === 'signal' && offers(form) && (
        <Editor title="Send a signal" submit="Send" dismiss="Discard" save={signal} close={close}>
          <Input label="Name" name="name" required placeholder="approve" autoFocus />
          <label>
            Data (JSON, optional)
            <textarea {...CODE} className="query-sql" name="data" rows={4} placeholder='{"approved": true}' />
          </label>
        </Editor>
      )}
    </div>
  );
}
