// Makes a span's values fit the fields of a run. An odd value is cut or left out with a warning, and never costs the run.
import { actorOf, fields, hasRole, LIMITS, storable, type Principal, type RunInput } from '#protocol';
import { LABEL_PREFIX, MEASURE_PREFIX, type Attributes, type Span, type Value } from '../span.js';
import { asNumber, asText, textOf, valueOf } from './attributes.js';
import { aiKindOf, TOKEN_MEASURES } from './gen-ai.js';
import { queueOf } from './name.js';
import { LABEL_CHARACTERS, MAX_LABELS, type Warn } from './remarks.js';

export function fit(text: string, warn: Warn, characters: number = LIMITS.nameCharacters): string {
  if (text.length > characters) warn('cut');
  return storable(text.slice(0, characters));
}

/** An earlier time is missing, or was given in seconds, milliseconds or microseconds. */
const EARLIEST_MS = Date.UTC(2000, 0);
/** Clocks that differ by less than this are not worth a warning. */
const USUAL_SKEW_MS = 5000;

/** A run that ends in the future is moved back as a whole, so that lists and alerts see it now, with its true duration. */
export function timesOf(
  { startMs, endMs }: Span,
  warn: Warn,
): Pick<RunInput, 'started_at' | 'duration_ms' | 'ended_at'> {
  const now = Date.now();
  const ahead = Math.max(0, endMs - now);
  if (ahead > USUAL_SKEW_MS) warn('future');
  const start = Math.min(startMs - ahead, now);
  if (start >= EARLIEST_MS && endMs >= startMs)
    return { started_at: new Date(start).toISOString(), duration_ms: Math.round((endMs - startMs) * 1000) / 1000 };
  warn('noTime');
  const known = [endMs, startMs].find((time) => time >= EARLIEST_MS) ?? now;
  return { ended_at: new Date(Math.min(known, now)).toISOString() };
}

/** A subject is never cut or mended, because the result could name another customer. */
export function keyNameOf(span: Span, resource: Attributes, by: Principal, warn: Warn): string | undefined {
  const value = valueOf(valueOf(span.attributes, 'keyName') === undefined ? resource : span.attributes, 'keyName');
  if (value === undefined) return undefined;
  // The schema would read all of a long text, and a resource's is checked again for each run.
  const keyName = fields.subject.safeParse(asText(value)?.slice(0, 2 * LIMITS.nameCharacters + 1)).data;
  if (keyName === undefined) warn('keyName');
  else if (hasRole(by, 'admin') || keyName === actorOf(by)) return keyName;
  else warn('keyNameForbidden');
  return undefined;
}

/** Calls `add` for the attributes that have the prefix, with the span's own before those of its resource. */
function forEachOwn(span: Span, resource: Attributes, prefix: string, add: (name: string, value: Value) => void): void {
  for (const [key, value] of span.attributes) if (key.startsWith(prefix)) add(key.slice(prefix.length), value);
  for (const [key, value] of resource) {
    if (key.startsWith(prefix) && !span.attributes.has(key)) add(key.slice(prefix.length), value);
  }
}

const isLabelName = (name: string): boolean =>
  name !== '' && name !== '__proto__' && name.length <= LIMITS.nameCharacters && fields.isStorable(name);

export function labelsOf(span: Span, resource: Attributes, warn: Warn): Record<string, string> {
  const labels: Record<string, string> = {};
  const addKnown = (name: string, text: string | undefined): void => {
    if (text !== undefined) labels[name] = fit(text, warn);
  };
  // OpenTelemetry's SDKs give a service with no name this one.
  addKnown('service', textOf(resource, 'service') ?? 'unknown_service');
  addKnown('version', textOf(resource, 'version'));
  addKnown('environment', textOf(resource, 'environment'));
  addKnown('queue', queueOf(span));
  addKnown('model', textOf(span.attributes, 'model'));
  addKnown('provider', textOf(span.attributes, 'provider'));

  let [count, characters] = [0, 0];
  forEachOwn(span, resource, LABEL_PREFIX, (name, value) => {
    const given = asText(value);
    if (given === undefined || !isLabelName(name)) return warn('label');
    const size = name.length + Math.min(given.length, LIMITS.nameCharacters);
    if (count === MAX_LABELS || characters + size > LABEL_CHARACTERS) return warn('labels');
    [count, characters] = [count + 1, characters + size];
    labels[name] = fit(given, warn);
  });
  return labels;
}

export function measuresOf(span: Span, resource: Attributes, warn: Warn): Record<string, number> | undefined {
  const measures = new Map<string, number>();
  const add = (name: string, value: Value): void => {
    const number = asNumber(value);
    if (number === undefined || name === '__proto__' || !fields.MEASURE_NAME.test(name)) warn('measure');
    else if (measures.size < LIMITS.measuresPerRun || measures.has(name)) measures.set(name, number);
    else warn('measures');
  };
  // An agent's tokens are those of its model calls, which are runs too. A sum over all runs must count them once.
  if (aiKindOf(span) === 'model') {
    for (const name of TOKEN_MEASURES) {
      const value = valueOf(span.attributes, name);
      if (value !== undefined) add(name, value);
    }
  }
  forEachOwn(span, resource, MEASURE_PREFIX, add);
  return measures.size > 0 ? Object.fromEntries(measures) : undefined;
}
