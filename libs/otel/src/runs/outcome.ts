// How a span ended, by the semantic conventions. Any one sign of a failure is enough, even beside the status OK, which
// some instrumentations set on every span.
import type { Span } from '../span.js';
import { asNumber, flagOf, textOf, valueOf } from './attributes.js';
import { hasFinishedWithError } from './gen-ai.js';

type Status = 'success' | 'error' | 'cancelled';

export interface Outcome {
  status: Status;
  code?: string;
  /** The message that the span gives for its failure. */
  error?: string;
  /** What can be said of a failure that has no message. */
  summary?: string;
}

/** A protocol's own answer. */
interface Answer {
  status: Status;
  code: string;
  protocol: string;
}

/** gRPC's statuses, each at the place of its number. */
const GRPC_CODES = [
  'OK',
  'CANCELLED',
  'UNKNOWN',
  'INVALID_ARGUMENT',
  'DEADLINE_EXCEEDED',
  'NOT_FOUND',
  'ALREADY_EXISTS',
  'PERMISSION_DENIED',
  'RESOURCE_EXHAUSTED',
  'FAILED_PRECONDITION',
  'ABORTED',
  'OUT_OF_RANGE',
  'UNIMPLEMENTED',
  'INTERNAL',
  'UNAVAILABLE',
  'DATA_LOSS',
  'UNAUTHENTICATED',
];

/** Like HTTP's 4xx, gRPC's other statuses are the caller's fault, and no failure of the server. */
const GRPC_SERVER_FAULTS = ['UNKNOWN', 'DEADLINE_EXCEEDED', 'UNIMPLEMENTED', 'INTERNAL', 'UNAVAILABLE', 'DATA_LOSS'];

/** Servers and proxies record this status when the client has left. */
const CLIENT_CLOSED = 499;

function httpAnswerOf({ attributes, kind }: Span): Answer | undefined {
  const code = asNumber(valueOf(attributes, 'httpStatus'));
  if (!code) return undefined;
  const isClient = kind === 'CLIENT';
  const status = code >= (isClient ? 400 : 500) ? 'error' : code === CLIENT_CLOSED ? 'cancelled' : 'success';
  return { status, code: String(code), protocol: 'HTTP' };
}

function rpcAnswerOf({ attributes, kind }: Span): Answer | undefined {
  const given = textOf(attributes, 'rpcStatus')?.toUpperCase();
  if (!given) return undefined;
  // JSON-RPC has numbers of its own, and Connect spells one of gRPC's statuses in another way.
  const isGrpc = textOf(attributes, 'rpcSystem') !== 'jsonrpc';
  const code = given === 'CANCELED' ? 'CANCELLED' : ((isGrpc ? GRPC_CODES[Number(given)] : undefined) ?? given);
  const isCallersFault = kind !== 'CLIENT' && GRPC_CODES.includes(code) && !GRPC_SERVER_FAULTS.includes(code);
  const status = code !== 'OK' && !isCallersFault ? 'error' : code === 'CANCELLED' ? 'cancelled' : 'success';
  return { status, code, protocol: 'RPC' };
}

function answerOf(span: Span): Answer | undefined {
  const [rpc, http] = [rpcAnswerOf(span), httpAnswerOf(span)];
  return rpc && (rpc.status === 'error' || http?.status !== 'error') ? rpc : http;
}

/** Many programs record an exception and set no status. It is a failure unless something says that it was handled. */
const hasUnhandledException = ({ exception, status }: Span, answer: Answer | undefined): boolean =>
  exception !== undefined && (flagOf(exception, 'exceptionEscaped') ?? (status === 'UNSET' && !answer));

const messageOf = ({ exception, statusMessage }: Span): string | undefined =>
  textOf(exception, 'exceptionMessage') ?? (statusMessage || undefined);

export function outcomeOf(span: Span): Outcome {
  const answer = answerOf(span);
  const errorType = textOf(span.attributes, 'errorType');
  const isModelError = hasFinishedWithError(span);
  const hasFailed =
    span.status === 'ERROR' ||
    answer?.status === 'error' ||
    // An `error.type` that only repeats a code such as 404 adds nothing to it.
    (errorType !== undefined && errorType !== answer?.code) ||
    isModelError ||
    hasUnhandledException(span, answer);
  if (!hasFailed) return { status: answer?.status ?? 'success', code: answer?.code };

  // A run's code is also its cause, so a type that says nothing is left out.
  const type = errorType === '_OTHER' || errorType === 'Error' ? undefined : errorType;
  const failedAnswer = answer?.status === 'error' ? answer : undefined;
  const summary =
    textOf(span.exception, 'exceptionType') ??
    (failedAnswer && `${failedAnswer.protocol} ${failedAnswer.code}`) ??
    type ??
    (isModelError ? 'The model finished with an error.' : 'The span failed, and gave no message.');
  return { status: 'error', code: failedAnswer?.code ?? type ?? answer?.code, error: messageOf(span), summary };
}

/** A failed span that is no run itself, and may explain its parent. */
export interface ChildFailure {
  message: string;
  isRouteHandler: boolean;
}

export function childFailureOf(span: Span): ChildFailure | undefined {
  const message = span.status === 'ERROR' && span.kind === 'INTERNAL' ? messageOf(span) : undefined;
  if (message === undefined) return undefined;
  return { message, isRouteHandler: textOf(span.attributes, 'expressLayer') === 'request_handler' };
}

/**
 * Express's instrumentation records an exception only on the span of the handler. The request's span has just the status
 * code, which is still 200 if the reply had begun. A redirect or a 4xx shows that the application dealt with the exception.
 */
export function withChildFailure(outcome: Outcome, child: ChildFailure | undefined): Outcome {
  if (!child) return outcome;
  const hasBrokenOff = child.isRouteHandler && (outcome.status === 'cancelled' || outcome.code?.startsWith('2'));
  if (outcome.status === 'error') return { ...outcome, error: outcome.error ?? child.message };
  return hasBrokenOff ? { status: 'error', error: child.message } : outcome;
}
