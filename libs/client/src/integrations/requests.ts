import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import type { RunInput } from '../protocol.js';
import { describeFailure, ERROR_CHARACTERS } from '../failure-text.js';
import { activeTrace } from '../trace.js';
import type { RunToRecord } from '../types.js';
import { nameOf, Recorder, type RecorderOptions, type ExtraFields } from './recorder.js';

export type RequestRunOptions<Request> = RecorderOptions & {
  /** The routes to leave out, as patterns (`/health`) or names (`GET /users/:id`), or a function that says so. */
  skip?: readonly string[] | ((request: Request, route: string | undefined) => boolean);
  /** Adds fields to the run. It is called when the reply has ended, so it sees what authentication has set. */
  fields?: (request: Request) => ExtraFields | undefined;
  /** Whether a status code makes the run an error. By default, 500 and above do. */
  isError?: (statusCode: number) => boolean;
};

/** A request of the framework, with Node's own request and response. */
export interface Exchange<Request> {
  request: Request;
  incoming: IncomingMessage;
  response: ServerResponse;
}

type Outcome = Pick<RunInput, 'status' | 'code' | 'error'>;

/** What has been seen of a request so far. */
interface Seen {
  socket: Socket;
  response: ServerResponse;
  /** The first thing that a handler threw. It is late if the status code had already been sent. */
  thrown?: { error: unknown; isLate: boolean };
  /** The stream that is piped into the reply. */
  source?: Readable;
  isOver?: boolean;
  run?: RunToRecord;
}

/** A call to Runfeed costs far more than a run in it, so the runs of this long are sent together. */
const GATHER_MS = 50;
/** A gathered run is held this much longer, because an error may still follow the end of its reply. */
const SETTLE_MS = 10;

const TRACEPARENT = /^(?!ff|00.{53}-)[\da-f]{2}-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2}(?=$|-)/;

/** The codes of a socket's errors that come from the client or the network. With any other, the app has destroyed it. */
const CLIENT_FAULTS = /^(ECONNRESET|ECONNABORTED|EPIPE|ETIMEDOUT|EHOSTUNREACH|HPE_|ERR_SSL_|ERR_HTTP_REQUEST_TIMEOUT)/;

function hasStatusBelow500(error: unknown): boolean {
  const { status, statusCode = status } = Object(error) as { status?: unknown; statusCode?: unknown };
  return typeof statusCode === 'number' && statusCode < 500;
}

const failure = (code: Outcome['code'], cause: unknown): Outcome => ({
  status: 'error',
  code,
  error: describeFailure(cause, ERROR_CHARACTERS),
});

/**
 * Records each HTTP request as one finished run. The outcome is read from Node's response once that is over, since
 * only then is it known what error handlers, streams and the client have done.
 */
export class RequestRuns<Request extends object> {
  readonly recorder: Recorder;
  readonly #options: RequestRunOptions<Request>;
  readonly #routeOf: (request: Request) => string | undefined;
  readonly #watched = new WeakMap<Request, Seen>();
  readonly #gathered: RunToRecord[] = [];
  #isGathering = false;

  constructor(options: RequestRunOptions<Request>, routeOf: (request: Request) => string | undefined) {
    this.recorder = new Recorder(options);
    this.#options = options;
    this.#routeOf = routeOf;
  }

  /** Only the first call for a request counts. */
  watch(exchange: Exchange<Request>): void {
    const { request, incoming, response } = exchange;
    if (this.#watched.has(request)) return;
    const start = performance.now();
    const trace = activeTrace();
    const seen: Seen = { socket: incoming.socket, response };
    this.#watched.set(request, seen);

    const end = (isWhole: boolean): void => {
      if (seen.isOver) return;
      seen.isOver = true;
      const outcome = (): Outcome =>
        isWhole
          ? this.#answered(response.statusCode, seen.thrown)
          : this.#brokenOff(seen, incoming.httpVersionMajor > 1);
      seen.run = this.#record(exchange, performance.now() - start, outcome, trace);
    };
    response.on('pipe', (source) => (seen.source = source));
    // HTTP/2 says `finish` also when the client resets the stream.
    response.on('finish', () => end(response.writableEnded || incoming.httpVersionMajor < 2));
    response.on('close', () => end(false));
    if (response.destroyed) end(false);
  }

  /** Keeps the first thing that a handler threw, unless that is only because the client has left. */
  noteError(request: Request, error: unknown): void {
    const seen = this.#watched.get(request);
    if (!seen || seen.thrown) return;
    const { response, socket, run } = seen;
    // A handler that answers and then calls `next()` often reaches one that throws a 404.
    if (response.writableEnded ? hasStatusBelow500(error) : socket.destroyed) return;
    seen.thrown = { error, isLate: response.headersSent };
    // A stream that a `finally` ends looks whole, and its error comes a moment later.
    if (run?.status === 'success') Object.assign(run, failure(run.code, error));
  }

  /** Records a request that was answered before it could be watched. */
  recordIfUnwatched(exchange: Exchange<Request>, elapsedMs: number): void {
    if (this.#watched.has(exchange.request)) return;
    this.#record(exchange, elapsedMs, () => this.#answered(exchange.response.statusCode), activeTrace());
  }

  close(): Promise<void> {
    this.#send(this.#gathered.length);
    return this.recorder.close();
  }

  #answered(statusCode: number, thrown?: Seen['thrown']): Outcome {
    const code = String(statusCode);
    if (thrown?.isLate) return failure(code, thrown.error);
    const isError = this.recorder.guard(() => this.#options.isError?.(statusCode)) ?? statusCode >= 500;
    if (!isError) return { status: 'success', code };
    // The message of a client error often quotes the URL or the body.
    return failure(code, statusCode >= 500 && thrown ? thrown.error : `HTTP ${code}`);
  }

  /** A client that leaves cancels a request only if that had not already failed. */
  #brokenOff({ socket, response, source, thrown }: Seen, isHttp2: boolean): Outcome {
    const code = response.headersSent ? String(response.statusCode) : undefined;
    const broken = response.errored ?? source?.errored;
    if (broken) return failure(code, broken);
    // HTTP/2 does not tell which side has reset a stream.
    const hasLeft =
      isHttp2 ||
      socket.readableEnded ||
      CLIENT_FAULTS.test((socket.errored as NodeJS.ErrnoException | null)?.code ?? '');
    if (!hasLeft) {
      return failure(
        code,
        thrown?.error ?? socket.errored ?? 'The server closed the connection before the reply ended.',
      );
    }
    if (!code) return thrown ? failure(code, thrown.error) : { status: 'cancelled' };
    const answered = this.#answered(response.statusCode, thrown);
    return answered.status === 'error' ? answered : { status: 'cancelled', code };
  }

  #record(
    { request, incoming }: Exchange<Request>,
    elapsedMs: number,
    outcome: () => Outcome,
    trace?: string,
  ): RunToRecord | undefined {
    const { skip, fields } = this.#options;
    const route = this.#routeOf(request);
    const name = `${incoming.method} ${route ?? '(no route)'}`;
    const isSkipped =
      typeof skip === 'function'
        ? this.recorder.guard(() => skip(request, route))
        : skip?.some((each) => each === route || each === name);
    if (isSkipped) return undefined;
    const run: RunToRecord = {
      source: 'http',
      name: nameOf(name),
      ...(fields && this.recorder.fields(() => fields(request))),
      ...outcome(),
      started_at: new Date(Date.now() - elapsedMs).toISOString(),
      duration_ms: Math.round(elapsedMs * 1000) / 1000,
      // Runfeed would refuse the run for a header that is not valid.
      traceparent: TRACEPARENT.exec(String(incoming.headers.traceparent))?.[0] ?? trace,
    };
    this.#gathered.push(run);
    if (!this.#isGathering) this.#gather();
    return run;
  }

  #gather(): void {
    this.#isGathering = true;
    setTimeout(() => {
      this.#isGathering = false;
      const count = this.#gathered.length;
      setTimeout(() => this.#send(count), SETTLE_MS);
    }, GATHER_MS);
  }

  #send(count: number): void {
    const { runfeed, report } = this.recorder;
    for (const run of this.#gathered.splice(0, count)) {
      runfeed.record(run, { background: true, minimal: true }).catch(report);
    }
  }
}
