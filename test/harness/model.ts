// Who sees what, restated from the API's documentation. It shares no code with the product, so the two can disagree.

const characters = (text) => Array.from(text, (char) => (char === '\0' ? '\ufffd' : char.toWellFormed()));
const firstLineOf = (error) =>
  characters(error.split(/[\r\n]/)[0])
    .slice(0, 200)
    .join('');

/** It knows only the messages that tests make up. `causes.test.ts` has those of real libraries. */
function causeOf(error) {
  const lines = error.split(/[\r\n]/);
  const standsAlone = /\p{L}/u.test(lines[0]) && !lines[0].endsWith(':');
  const text = characters(standsAlone ? lines[0] : lines.join(' ')).join('');
  const all = characters(text.trim().replace(/\b[\da-f-]{36}\b|\d[\d.:TZ-]*/g, '<*>'));
  const kept = standsAlone || all.length <= 200 ? all.slice(0, 200) : [...all.slice(0, 119), '…', ...all.slice(-80)];
  return kept.join('') || undefined;
}

const FIELDS = {
  type: (event) => event.type,
  name: (event) => event.name,
  source: (event) => event.source,
  kind: (event) => event.kind,
  query: (event) => event.query,
  connection: (event) => event.connection_name,
  status: (event) => event.entry?.status,
  key: (event) => event.entry?.key_name,
  run_id: (event) => event.run_id,
  thread_id: (event) => event.thread_id,
  title: (event) => event.name ?? event.query,
  code: (event) => event.entry?.code,
  cause: ({ entry }) => (entry?.status === 'error' ? (entry.code ?? causeOf(entry.error ?? '')) : undefined),
  will_retry: ({ entry }) => entry && String(entry.will_retry ?? false),
  trace_id: (event) => event.traceparent?.split('-')[1],
  parent_run_id: (event) => event.parent_run_id,
  workspace: (event) => event.workspace_id,
};

/** The value that a filter or a group of this name looks at. */
export function fieldOf(name, event) {
  if (!name.startsWith('label.')) return FIELDS[name](event);
  return new Map(Object.entries(event.labels ?? {})).get(name.slice('label.'.length));
}

export function isAudit(event) {
  return /^(log|writes|workspace|key|tokens|issuer|session|subject|event|job|set_aside|webhook|consumer|alert|connection|saved_query|export)\./.test(
    event.type,
  );
}

/** `key` is `{name, role, workspace_id, groups?}`. */
export function maySee(key, event) {
  if (key.role === 'operator') return true;
  if (event.workspace_id !== key.workspace_id) return false;
  if (key.role === 'admin') return true;
  if (isAudit(event) && !/^(webhook|consumer|person)\.(stalled|disabled|lapsing)$/.test(event.type)) return false;
  return ['*', key.name, ...(key.groups ?? [])].some((subject) => event.visible_to.includes(subject));
}

/** `filter` maps filter names to arrays of values, and may hold `include_unthreaded: true` and `min_duration_ms`. */
export function matches(filter, event) {
  if (isAudit(event) && !filter.type) return false;
  return Object.keys(filter).every((name) => {
    if (filter[name] === undefined || name === 'include_unthreaded') return true;
    if (name === 'min_duration_ms') return event.entry?.duration_ms >= filter[name];
    if (name === 'subject') return filter.subject.some((subject) => event.visible_to.includes(subject));
    const { entry } = event;
    if (name === 'q') {
      const texts = entry ? [fieldOf('title', event) ?? '', entry.error ?? ''] : [];
      return filter.q.some((part) => texts.some((text) => text.toLowerCase().includes(part.toLowerCase())));
    }
    const isByMessage = name === 'cause' && entry?.status === 'error' && !entry.code;
    if (isByMessage && filter.cause.includes(firstLineOf(entry.error ?? ''))) return true;
    const actual = fieldOf(name, event);
    if (actual === undefined) return name === 'thread_id' && filter.include_unthreaded === true;
    const takesPrefix = ['type', 'name', 'title'].includes(name);
    return filter[name].some((value) => {
      if (!takesPrefix || !value.endsWith('*')) return actual === value;
      return value.endsWith('\\*') ? actual === `${value.slice(0, -2)}*` : actual.startsWith(value.slice(0, -1));
    });
  });
}

/** What `key` must be given out of `log`. A log across workspaces is one whose events carry a `position`. */
export function expectedEvents(log, key, { filter = {}, after = 0 } = {}) {
  return log.filter((event) => (event.position ?? event.seq) > after && maySee(key, event) && matches(filter, event));
}

const RUN_TYPES = ['run.started', 'run.finished', 'query.run'];
const only = (filter, keeps) => Object.fromEntries(Object.entries(filter).filter(([name]) => keeps(name)));

/** What a token with the filter `granted` must be given with `follow_runs`, once nothing more is written to `log`. */
export function followedEvents(log, key, granted, { filter = {}, after = 0 } = {}) {
  const sees = (event) => maySee(key, event) && matches(granted, event);
  const ofEvents = only(granted, (name) => /^(type|run_id|thread_id|include_unthreaded)$/.test(name));
  const followsRuns = RUN_TYPES.some((type) => matches({ type: granted.type }, { type }));
  const describesRuns = followsRuns && Object.keys(ofEvents).length < Object.keys(granted).length;
  const ofOutcome = (name) => /^(status|code|cause|q|will_retry|min_duration_ms|trace_id|label\..*)$/.test(name);

  return log.flatMap((event) => {
    if (event.seq <= after || !maySee(key, event)) return [];
    const states = log.filter(({ run_id, entry }) => entry && run_id === event.run_id);
    const isOwn = sees(event) && matches(filter, event);
    if (describesRuns && event.run_id && !event.entry) {
      const isFollowed = sees(states.at(-1)) && matches(ofEvents, event) && matches(filter, event);
      return isFollowed || (event.type === 'app' && isOwn) ? [event] : [];
    }
    if (isOwn) return [event];
    if (event !== states[1] || sees(event) || !sees(states[0]) || Object.keys(filter).some(ofOutcome)) return [];
    const notice = only(event, (name) => /^(seq|id|ts|workspace_id|visible_to|run_id|thread_id)$/.test(name));
    const type = 'run.hidden';
    return matches(filter, { ...event, type }) ? [{ ...notice, actor: '_system/runfeed', type }] : [];
  });
}

/** A number's decimal digits as a whole number of billionths, rounded half away from zero. */
function billionthsOf(number) {
  const [, sign, first, rest = '', exponent] = /^(-?)(\d)(?:\.(\d+))?e(.+)$/.exec(number.toExponential());
  const shift = Number(exponent) - rest.length + 10;
  const tenths = shift < 0 ? BigInt(first + rest) / 10n ** BigInt(-shift) : BigInt(first + rest) * 10n ** BigInt(shift);
  return ((tenths + 5n) / 10n) * (sign ? -1n : 1n);
}

/** The sum of `rows`, `duration_ms` or `measure.<name>` over final events, as decimal text. */
export function sumOf(field, runs) {
  const valueOf = ({ entry }) => (field.startsWith('measure.') ? entry.measures?.[field.slice(8)] : entry[field]);
  const sum = runs.reduce((total, run) => total + billionthsOf(valueOf(run) ?? 0), 0n);
  const digits = String(sum < 0n ? -sum : sum).padStart(10, '0');
  return `${sum < 0n ? '-' : ''}${digits.slice(0, -9)}.${digits.slice(-9)}`.replace(/\.?0*$/, '');
}

/** Gives a function that names the day, the week or the month of a time, by what a calendar in that zone shows. */
export function calendarOf(unit, timeZone) {
  const format = new Intl.DateTimeFormat('sv', { timeZone, dateStyle: 'short' });
  return (time) => {
    const date = format.format(time);
    if (unit !== 'w') return unit === 'd' ? date : date.slice(0, 7);
    const daysSinceMonday = (new Date(date).getUTCDay() + 6) % 7;
    return new Date(Date.parse(date) - daysSinceMonday * 86_400_000).toISOString();
  };
}

/** The figures of statistics for these final events, with exact percentiles. */
export function summaryOf(runs) {
  const durations = runs.flatMap(({ entry }) => entry.duration_ms ?? []).sort((a, b) => a - b);
  const percentile = (percent) => durations[Math.ceil((percent * durations.length) / 100) - 1] ?? null;
  const having = (status) => runs.filter(({ entry }) => entry.status === status).length;
  return {
    count: runs.length,
    errors: having('error'),
    cancelled: having('cancelled'),
    p50_ms: percentile(50),
    p95_ms: percentile(95),
    p99_ms: percentile(99),
  };
}

/** Whether figures agree with the model's: counts exactly, and percentiles within 2%. */
export function agrees(actual, expected) {
  return Object.entries(expected).every(([name, value]) =>
    name.endsWith('_ms') && value ? Math.abs(actual[name] / value - 1) <= 0.02 : actual[name] === value,
  );
}
