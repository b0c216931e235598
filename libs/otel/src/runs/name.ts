// A run's name and kind, by the semantic conventions. A name is one of few, so it holds no URL and no temporary queue.
import type { Span } from '../span.js';
import { flagOf, textOf } from './attributes.js';
import { aiKindOf, aiNameOf } from './gen-ai.js';

const PLACEHOLDER = /\/[:{<[*]/;

/** Whether the name was chosen by a person or a router. Without the request's path, it cannot be told from a URL. */
function isRouteName({ name, attributes }: Span, method: string): boolean {
  if (!name.includes('/')) return !['', 'HTTP', method, `HTTP ${method}`].includes(name) && !/[?=]/.test(name);
  const path = textOf(attributes, 'httpPath')?.split('?', 1)[0];
  if (!path || path.includes('%') || /\?|:\/\//.test(name)) return false;
  return PLACEHOLDER.test(name) && !name.endsWith(path);
}

function httpNameOf(span: Span, given: string): string {
  const method = given === '_OTHER' ? 'HTTP' : given;
  const route = textOf(span.attributes, 'httpRoute');
  if (route) return `${method} ${route}`;
  if (isRouteName(span, method)) return span.name;
  return span.kind === 'CLIENT' ? method : `${method} (no route)`;
}

function rpcNameOf({ attributes }: Span): string | undefined {
  const [service, method] = [textOf(attributes, 'rpcService'), textOf(attributes, 'rpcMethod')];
  if (method === '_OTHER') return textOf(attributes, 'rpcSystem');
  return service && method ? `${service}/${method}` : method;
}

const isTemporary = ({ attributes }: Span): boolean =>
  flagOf(attributes, 'isTemporary') === true || flagOf(attributes, 'isAnonymous') === true;

export const queueOf = (span: Span): string | undefined =>
  textOf(span.attributes, 'destinationTemplate') ??
  (isTemporary(span) ? undefined : textOf(span.attributes, 'destination'));

function messagingNameOf(span: Span): string | undefined {
  const [operation, queue] = [textOf(span.attributes, 'messagingOperation'), queueOf(span)];
  if (operation && queue) return `${operation} ${queue}`;
  return isTemporary(span) ? operation : undefined;
}

/** A span may follow several conventions, as gRPC over HTTP does. The most specific one names it. */
export function nameAndKindOf(span: Span): { name: string; kind?: string } {
  const { attributes } = span;
  const method = textOf(attributes, 'httpMethod');
  const name = method ? httpNameOf(span, method) : span.name;
  // A request is known by its route, even if the application has added what it asked of a model or a queue.
  if (!method || span.kind !== 'SERVER') {
    const kind = aiKindOf(span);
    if (kind) return { kind, name: aiNameOf(span) ?? name };
    if (textOf(attributes, 'messagingSystem')) return { kind: 'messaging', name: messagingNameOf(span) ?? name };
  }
  if (textOf(attributes, 'rpcSystem')) return { kind: 'rpc', name: rpcNameOf(span) ?? name };
  return { kind: method && 'http', name };
}
