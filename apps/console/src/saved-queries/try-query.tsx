import { useEffect, useState, type ReactNode } from 'react';
import type { Runfeed } from '#client';
import type { SavedQuery } from '#protocol';
import { ActionForm } from '../shared/actions.js';
import { formatCount, messageOf } from '../shared/format.js';
import { fieldsOf, Refusal, type Field } from '../shared/forms.js';
import { Table } from '../shared/lists.js';
import { ParamFields, paramsIn } from './param-fields.js';
import { firstRows, type FirstRows, type Row } from './result-rows.js';

const CELL_CHARACTERS = 500;

function summaryOf({ rows, end }: FirstRows): string {
  const count = `${formatCount(rows.length)} ${rows.length === 1 ? 'row' : 'rows'}`;
  if (end === 'unread') return `The first ${count}. The rest was not read.`;
  return end === 'truncated' ? `${count}, truncated at the query's limit.` : `${count}.`;
}

function Cell({ text }: { text: string | null }): ReactNode {
  if (text === null) return <td className="manage-gone">null</td>;
  return <td>{text.length > CELL_CHARACTERS ? `${text.slice(0, CELL_CHARACTERS)}…` : text}</td>;
}

function ResultTable({ rows }: { rows: Row[] }): ReactNode {
  const columns = [...(rows[0]?.keys() ?? [])];
  return (
    <div className="box manage-table query-result" role="region" aria-label="Result" tabIndex={0}>
      <Table columns={columns}>
        {rows.map((row, index) => (
          <tr key={index}>
            {columns.map((name) => (
              <Cell key={name} text={row.get(name) ?? null} />
            ))}
          </tr>
        ))}
      </Table>
    </div>
  );
}

export function TryQuery({ client, query }: { client: Runfeed; query: SavedQuery }): ReactNode {
  const [running, setRunning] = useState<AbortController>();
  const [result, setResult] = useState<FirstRows>();
  const [error, setError] = useState<string>();
  useEffect(() => () => running?.abort(), [running]);

  const run = async (field: Field): Promise<void> => {
    const controller = new AbortController();
    const { signal } = controller;
    setRunning(controller);
    setResult(undefined);
    setError(undefined);
    try {
      const values = { ...paramsIn(field), version: query.version };
      const accept = 'application/x-ndjson';
      const { body } = await client.open('GET', `/q/${query.name}`, { query: values, accept, signal });
      if (body) setResult(await firstRows(body));
    } catch (cause) {
      if (!signal.aborted) setError(messageOf(cause));
    } finally {
      setRunning(undefined);
    }
  };

  return (
    <ActionForm className="panel query-panel" aria-label="Try it" send={(form) => run(fieldsOf(form))}>
      <h2>Try it</h2>
      <div className="query-fields">
        <ParamFields params={query.params} />
      </div>
      <div className="query-actions">
        <button className="primary">Run</button>
        {running && (
          <button type="button" onClick={() => running.abort()}>
            Stop
          </button>
        )}
        <span role="status">{running ? 'Running…' : result && summaryOf(result)}</span>
      </div>
      <Refusal error={error} />
      {!!result?.rows.length && <ResultTable rows={result.rows} />}
    </ActionForm>
  );
}
