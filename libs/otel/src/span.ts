// A span as both encodings of OTLP give it, with only the parts that a run is made from.

/** An integer beyond 2^53 is its decimal text. `null` stands for a value that no field of a run can take, such as a map. */
export type Value = string | number | boolean | string[] | null;

export type Attributes = Map<string, Value>;

export const [LABEL_PREFIX, MEASURE_PREFIX] = ['runfeed.label.', 'runfeed.measure.'];

/** Whether the sender has made up the attribute's name, so that a span may have any number of the kind. */
export const isOwnKey = (key: string): boolean => key.startsWith(LABEL_PREFIX) || key.startsWith(MEASURE_PREFIX);

/** The names of `SpanKind` and `StatusCode`, each at the place of its number. */
export const KINDS = ['UNSPECIFIED', 'INTERNAL', 'SERVER', 'CLIENT', 'PRODUCER', 'CONSUMER'] as const;
export const STATUSES = ['UNSET', 'OK', 'ERROR'] as const;

export interface Span {
  /** The ids are hex in lower case. One that is missing or not valid is `undefined`. */
  traceId?: string;
  spanId?: string;
  parentSpanId?: string;
  name: string;
  kind: (typeof KINDS)[number];
  /** Milliseconds since 1970, with a fraction. */
  startMs: number;
  endMs: number;
  status: (typeof STATUSES)[number];
  statusMessage: string;
  attributes: Attributes;
  /** The attributes of its last `exception` event. */
  exception?: Attributes;
}

/** What the spans of one process share. A request may give it after those spans, so it is filled in late. */
export interface Resource {
  attributes: Attributes;
}

/** Takes the spans of a request, one at a time. */
export interface SpanSink {
  /** Whether it ever reads this attribute. The others are not kept. */
  reads: (key: string) => boolean;
  add: (span: Span, resource: Resource) => void;
  /** Takes the place of a part of the request that cannot be decoded. */
  unreadable: (part: 'span' | 'resource') => void;
}
