// Spans for the tests. OpenTelemetry's own serializers encode them, so no test relies on Runfeed's message definitions.
import { randomBytes } from 'node:crypto';
import { SpanKind } from '@opentelemetry/api';
import { JsonTraceSerializer, ProtobufTraceSerializer } from '@opentelemetry/otlp-transformer';

export const ENCODINGS = {
  protobuf: { type: 'application/x-protobuf', serializer: ProtobufTraceSerializer },
  json: { type: 'application/json', serializer: JsonTraceSerializer },
};

export const hex = (bytes) => randomBytes(bytes).toString('hex');
export const resourceOf = (attributes) => ({ attributes });

const SHOP = resourceOf({ 'service.name': 'shop' });
const SCOPE = { name: 'test' };
const hrTime = (ms) => [Math.floor(ms / 1000), Math.round((ms % 1000) * 1e6)];

/** A finished span as the SDK gives it to an exporter. `parent` is a span id, and `exception` the attributes of that event. */
export function span({
  traceId = hex(16),
  spanId = hex(8),
  parent = undefined,
  kind = 'INTERNAL',
  start = Date.now() - 1000,
  end = start + 12.5,
  exception = undefined,
  ...rest
} = {}) {
  return {
    name: 'work',
    kind: SpanKind[kind],
    spanContext: () => ({ traceId, spanId, traceFlags: 1 }),
    parentSpanContext: parent && { traceId, spanId: parent, traceFlags: 1 },
    startTime: hrTime(start),
    endTime: hrTime(end),
    status: { code: 0 },
    attributes: {},
    links: [],
    events: exception ? [{ name: 'exception', time: hrTime(end), attributes: exception }] : [],
    resource: SHOP,
    instrumentationScope: SCOPE,
    droppedAttributesCount: 0,
    droppedEventsCount: 0,
    droppedLinksCount: 0,
    ...rest,
  };
}

export const encode = (encoding, spans) => Buffer.from(ENCODINGS[encoding].serializer.serializeRequest(spans));

/** Posts spans, or a body as it is. A 200 has `rejected` and `message`, and any other status has `message`. */
export async function send(client, deployment, encoding, spans, headers = {}) {
  const { type, serializer } = ENCODINGS[encoding];
  const response = await fetch(`${deployment.all('core')[0].url}/v1/traces`, {
    method: 'POST',
    headers: { 'x-api-key': client.key.secret, 'content-type': type, ...headers },
    body: Array.isArray(spans) ? encode(encoding, spans) : spans,
  });
  const bytes = Buffer.from(await response.arrayBuffer());
  const reply = { status: response.status, headers: Object.fromEntries(response.headers), bytes };
  if (!response.ok) return { ...reply, message: encoding === 'json' ? JSON.parse(bytes).message : messageIn(bytes) };
  const { rejectedSpans = 0, errorMessage } = serializer.deserializeResponse(bytes).partialSuccess ?? {};
  return { ...reply, rejected: Number(rejectedSpans), message: errorMessage };
}

/** A `google.rpc.Status` that has only its field 2. */
function messageIn(bytes) {
  const text = bytes.subarray(bytes[1] < 128 ? 2 : 3);
  if (!field(2, text).equals(bytes)) throw new Error(`Not a Status: ${bytes}`);
  return text.toString();
}

/** A length-delimited field of protobuf, for bodies that no exporter would make. */
export function field(id, ...parts) {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const head = [id * 8 + 2];
  let size = body.length;
  for (; size > 127; size >>>= 7) head.push((size & 127) | 128);
  return Buffer.concat([Buffer.from([...head, size]), body]);
}

/** A body around spans that are already encoded, as fields in protobuf and as texts in JSON. */
export const around = {
  protobuf: (...spans) => field(1, field(2, ...spans)),
  json: (...spans) => `{"resourceSpans":[{"scopeSpans":[{"spans":[${spans.join()}]}]}]}`,
};

/** An encoded span with a name and new ids. `more` is added to its fields. */
export const named = {
  protobuf: (name, ...more) => field(2, field(1, randomBytes(16)), field(2, randomBytes(8)), field(5, name), ...more),
  json: (name, ...more) => `{${[`"traceId":"${hex(16)}","spanId":"${hex(8)}","name":"${name}"`, ...more].join()}}`,
};

/** The workspace's runs, oldest first, with the fields of `entry` among the others. */
export async function runsOf(client, query = {}) {
  const events = await client.readLog({ type: 'run.finished', ...query });
  return events.map(({ entry, ...rest }) => ({ ...rest, ...entry }));
}
