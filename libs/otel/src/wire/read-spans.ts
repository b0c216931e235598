// Reads the spans of an export in short steps, in either encoding. Only one span is in memory at a time.
import type { Field, Type } from 'protobufjs/light.js';
import { LIMITS, Problem, type Pausable } from '#protocol';
import { isOwnKey, type Resource, type SpanSink } from '../span.js';
import { LONG, Unreadable, type Cursor } from './cursor.js';
import { messageType, typeOf } from './messages.js';
import { attributesOf, isException, isMessage, spanOf, type Message } from './values.js';

/** This is more labels and measures than a run can take, so the exporter is still told that some were left out. */
const MAX_ITEMS = 256;

export class SpanReader {
  private spans = 0;

  constructor(
    private readonly cursor: Cursor,
    private readonly sink: SpanSink,
  ) {}

  request(): Pausable<void> {
    return this.cursor.walkBody(messageType('Request'), (field) => this.resourceSpans(typeOf(field) as Type));
  }

  private resourceSpans(type: Type): Pausable<void> {
    const resource: Resource = { attributes: new Map() };
    return this.cursor.walk(type, (field) =>
      field.name === 'resource'
        ? this.resource(field, resource)
        : this.cursor.walk(typeOf(field) as Type, (spans) => this.span(spans, resource)),
    );
  }

  private *resource(field: Field, resource: Resource): Pausable<void> {
    const message = yield* this.value(field);
    if (isMessage(message)) resource.attributes = attributesOf(message, this.sink.reads);
    else this.sink.unreadable('resource');
  }

  private *span(field: Field, resource: Resource): Pausable<void> {
    if (++this.spans > LIMITS.spansPerExport)
      throw new Problem('too_large', `The body has more than ${LIMITS.spansPerExport} spans. Send smaller batches.`);
    const message = yield* this.value(field);
    if (isMessage(message)) this.sink.add(spanOf(message, this.sink.reads), resource);
    else this.sink.unreadable('span');
  }

  /** Gives the value at the cursor, or nothing if it cannot be decoded. */
  private *value(field: Field): Pausable<unknown> {
    try {
      const value = yield* this.cursor.decode(field);
      return value === LONG ? yield* this.longMessage(typeOf(field) as Type) : value;
    } catch (error) {
      if (error instanceof Unreadable) return undefined;
      throw error;
    }
  }

  /** Decodes a field at a time, and keeps only so much of each list that the later work on the message is short too. */
  private *longMessage(type: Type): Pausable<Message> {
    const message: Message = {};
    const lists = new Map<string, Map<unknown, Message>>();
    yield* this.cursor.walk(type, (field) => this.addField(field, message, lists));
    for (const [name, items] of lists) message[name] = [...items.values()];
    return message;
  }

  private *addField(field: Field, message: Message, lists: Map<string, Map<unknown, Message>>): Pausable<void> {
    const { name, repeated } = field;
    const value = yield* this.value(field);
    // A span whose status is lost could be a failure, so it must not pass as one that has none.
    if (!repeated) message[name] = name === 'status' ? (value ?? 'ERROR') : value;
    if (!repeated || !isMessage(value)) return;
    const items = lists.get(name) ?? new Map<unknown, Message>();
    lists.set(name, items);
    if (name === 'events') {
      if (isException(value)) items.set('last', value);
    } else if (name === 'attributes') {
      const key = typeof value.key === 'string' ? value.key : '';
      if (this.sink.reads(key) && (items.size < MAX_ITEMS || !isOwnKey(key))) items.set(key, value);
    } else if (items.size < MAX_ITEMS) items.set(items.size, value);
  }
}
