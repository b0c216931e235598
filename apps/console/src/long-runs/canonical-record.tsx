import { memo, useState, type ReactNode } from 'react';
import type { ThreadRun } from '#client';
import type { CanonicalItem } from '#protocol';
import { indentJson } from '#protocol/exact-json';
import { formatCount } from '../shared/format.js';
import { AgentText } from './text/agent-text.js';

type DataOf<Kind> = Extract<CanonicalItem, { kind: Kind }>['data'];
type Shown = { item: CanonicalItem; result?: DataOf<'tool_result'> };

/** The run's list of steps already shows these. A record of an earlier release has each as a call `step-<index>`. */
const isPlainStep = ({ kind, data }: CanonicalItem): boolean =>
  kind === 'step' || ('step' in data && 'call_id' in data && data.call_id === `step-${data.step}`);

/** A result joins the latest unanswered call with its id. One whose call was in an earlier run stands alone. */
function withResults(items: readonly CanonicalItem[]): Shown[] {
  const shown: Shown[] = [];
  const unanswered = new Map<string, Shown>();
  for (const item of items) {
    const call = item.kind === 'tool_result' && unanswered.get(item.data.call_id);
    if (call) {
      call.result = item.data;
      unanswered.delete(item.data.call_id);
      continue;
    }
    const entry = { item };
    shown.push(entry);
    if (item.kind === 'tool_call') unanswered.set(item.data.call_id, entry);
  }
  return shown;
}

function usageLine(usage: DataOf<'usage'>): string {
  const tokens = (count: number | undefined, what: string): string | false =>
    count !== undefined && `${formatCount(count)} ${what}`;
  return [
    usage.model,
    usage.fallback_from && `in place of ${usage.fallback_from}`,
    tokens(usage.input_tokens, 'tokens in'),
    tokens(usage.cached_input_tokens || undefined, 'of them cached'),
    tokens(usage.output_tokens, 'tokens out'),
    tokens(usage.reasoning_tokens || undefined, 'of them reasoning'),
    usage.stop_reason,
  ]
    .filter(Boolean)
    .join(' · ');
}

function ToolResult({ result }: { result: DataOf<'tool_result'> }): ReactNode {
  const outcome = result.status === 'running' ? 'Never ended' : 'Result';
  return (
    <>
      <h4 className={result.is_error ? 'error' : undefined}>{result.is_error ? 'Failed' : outcome}</h4>
      {result.text && <pre>{result.text}</pre>}
    </>
  );
}

/** Such JSON may be megabytes of audio or of an image, so it is not drawn until it is opened. */
function FoldedJson({ summary, texts }: { summary: ReactNode; texts: (string | undefined)[] }): ReactNode {
  const [open, setOpen] = useState(false);
  return (
    <details className="fold" onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>{summary}</summary>
      {open &&
        texts.map(
          (text, index) =>
            text && (
              <pre key={index} className="code">
                {indentJson(text)}
              </pre>
            ),
        )}
    </details>
  );
}

function Item({ item: { kind, data }, result }: Shown): ReactNode {
  const choice = data.choice !== undefined && ` · choice ${data.choice}`;
  switch (kind) {
    case 'message':
      return (
        <div className="message">
          <h4>
            <bdi>{'channel' in data && data.channel !== 'text' ? data.channel : data.role}</bdi>
            {choice}
          </h4>
          <AgentText text={data.text} />
          {'partial' in data && <p className="note">Some of this text is lost.</p>}
          {data.refusal && <p className="note prose">Refused: {data.refusal}</p>}
          {data.citations && (
            <details className="fold">
              <summary>Citations</summary>
              <pre className="code">{data.citations}</pre>
            </details>
          )}
        </div>
      );
    case 'reasoning':
      return (
        <details className="fold">
          <summary>
            {data.compaction ? 'Summary of the conversation so far' : 'Reasoning'}
            {choice}
          </summary>
          <AgentText text={data.text || 'The provider did not disclose it.'} />
        </details>
      );
    case 'tool_call':
      return (
        <div className="tool" role="group" aria-label={`Tool ${data.name}`}>
          <h4>
            Tool <bdi className="title">{data.name}</bdi>
            {choice}
          </h4>
          {data.arguments && <pre>{data.arguments}</pre>}
          {result && <ToolResult result={result} />}
        </div>
      );
    case 'tool_result':
      return (
        <div className="tool">
          <h4>
            Tool call <bdi className="title">{data.call_id}</bdi>
          </h4>
          <ToolResult result={data} />
        </div>
      );
    case 'usage':
      return <small>{usageLine(data)}</small>;
    case 'error':
      return (
        <>
          <p className="alert prose">{[data.code, data.message].filter(Boolean).join(': ')}</p>
          {data.details && <FoldedJson summary="Details of the error" texts={[data.details]} />}
        </>
      );
    case 'other': {
      const summary = (
        <>
          <bdi>{data.type}</bdi>, as the provider sent it{choice}
        </>
      );
      return <FoldedJson summary={summary} texts={[data.json, data.deltas]} />;
    }
    case 'step':
      return null;
  }
}

type Props = { record: NonNullable<ThreadRun['canonical']> };

export const CanonicalRecord = memo(function CanonicalRecord({ record }: Props): ReactNode {
  const items = record.items.filter((item) => !isPlainStep(item));
  if (items.length === 0 && !record.degraded) return null;
  return (
    <section className="record" aria-label="Canonical record">
      <h3>
        {items.length > 0 ? 'Record' : 'Empty record'} <span className="badge">revision {record.revision}</span>
        {record.degraded && (
          <span className="badge degraded" title="Some of what the run sent is lost, or could not be translated.">
            degraded
          </span>
        )}
      </h3>
      {withResults(items).map((shown, index) => (
        <Item key={index} {...shown} />
      ))}
    </section>
  );
});
