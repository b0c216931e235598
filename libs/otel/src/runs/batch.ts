// Picks the spans of one export that become runs, and makes each run.
import type { Principal, RunInput } from '#protocol';
import type { Resource, Span, SpanSink } from '../span.js';
import { flagOf, isRead } from './attributes.js';
import { fit, keyNameOf, labelsOf, measuresOf, timesOf } from './fields.js';
import { aiKindOf, reportsTokens } from './gen-ai.js';
import { nameAndKindOf } from './name.js';
import { childFailureOf, outcomeOf, withChildFailure, type ChildFailure, type Outcome } from './outcome.js';
import { ERROR_CHARACTERS, Remarks } from './remarks.js';

interface Picked {
  span: Span;
  resource: Resource;
  outcome: Outcome;
}

/** A picked span takes about as much memory as this many JSON values, apart from its attributes. */
const VALUES_PER_SPAN = 20;

function isRun(span: Span): boolean {
  if (span.parentSpanId === undefined || span.kind === 'SERVER' || span.kind === 'CONSUMER') return true;
  if (reportsTokens(span) || flagOf(span.attributes, 'isRun')) return true;
  // A model's call that fails has no usage to report. Without it, only the calls that worked would be counted.
  return aiKindOf(span) !== undefined && outcomeOf(span).status === 'error';
}

export class Batch implements SpanSink {
  readonly reads = isRead;
  readonly remarks = new Remarks();
  /** The spans that become runs, by their idempotency keys. */
  readonly runs = new Map<string, Picked>();
  /** The memory that it holds, counted in JSON values. */
  values = 0;
  /** Each span's failed handler, or else its last failed child, by the ids of the trace and of that parent. */
  private readonly childFailures = new Map<string, ChildFailure>();

  constructor(private readonly by: Principal) {}

  add(span: Span, resource: Resource): void {
    if (!isRun(span)) return this.noteFailure(span);
    if (!span.traceId || !span.spanId) return this.remarks.reject('ids');
    // With Zipkin's propagation, a client and its server use the same span id.
    const key = `${span.traceId}${span.spanId}${span.kind}`;
    const outcome = outcomeOf(span);
    if (this.runs.has(key) && outcome.status !== 'error') return;
    this.runs.set(key, { span, resource, outcome });
    this.values += VALUES_PER_SPAN + 2 * span.attributes.size;
  }

  unreadable(part: 'span' | 'resource'): void {
    if (part === 'span') this.remarks.reject('unreadable');
    else this.remarks.warn('resource');
  }

  /** Call it only once the whole export has been read. A resource is copied into each run, so runs are made as they are written. */
  inputOf({ span, resource, outcome }: Picked): RunInput {
    const { warn } = this.remarks;
    const { name, kind } = nameAndKindOf(span);
    const child = this.childFailures.get(`${span.traceId}${span.spanId}`);
    const { status, code, summary, error = summary } = withChildFailure(outcome, child);
    const { started_at, duration_ms, ended_at } = timesOf(span, warn);
    return {
      source: 'otel',
      name: fit(name || '(no name)', warn),
      kind,
      status,
      code: code && fit(code, warn),
      error: error && fit(error, warn, ERROR_CHARACTERS),
      started_at,
      duration_ms,
      ended_at,
      traceparent: `00-${span.traceId}-${span.spanId}-01`,
      labels: labelsOf(span, resource.attributes, warn),
      measures: measuresOf(span, resource.attributes, warn),
      key_name: keyNameOf(span, resource.attributes, this.by, warn),
    };
  }

  private noteFailure(span: Span): void {
    const failure = childFailureOf(span);
    if (!failure) return;
    const parent = `${span.traceId}${span.parentSpanId}`;
    if (!this.childFailures.get(parent)?.isRouteHandler) this.childFailures.set(parent, failure);
    this.values += VALUES_PER_SPAN / 2;
  }
}
