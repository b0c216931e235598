import { STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import { Catch, HttpException, type ArgumentsHost, type ExceptionFilter } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { invalid, LIMITS, Problem } from '#protocol';
import { logger } from '../logger.js';
import { counter } from '../metrics.js';
import { explainNoRoute } from './near-route.js';

const problems = counter('problems_total', 'Requests that were refused or failed.', 'code');

const CONTENT_TYPE = 'application/problem+json';

function statusOf(error: unknown): number {
  if (error instanceof HttpException) return error.getStatus();
  return (error as { statusCode?: number } | undefined)?.statusCode ?? 500;
}

/** Nest's and Fastify's own messages quote the URL, which may hold a credential, so they are never passed on. */
export function toProblem(error: unknown, request: FastifyRequest): Problem {
  if (error instanceof Problem) return error;
  const status = statusOf(error);
  if (status === 404) return new Problem('not_found', explainNoRoute(request));
  if (status === 415) return invalid({ field: 'Content-Type', detail: 'Must be application/json.' });
  if (status < 500) return invalid({ field: 'request', detail: 'Malformed. Check its URL and headers.' });
  logger.error({ err: error, request_id: request.id, route: request.routeOptions.url }, 'A request failed');
  return new Problem('internal', `The fault is ours. The log has it under the request id ${request.id}.`);
}

/** Gives a buffer, because Fastify would add a charset to the content type of a string. */
type ProblemFormat = (problem: Problem) => { contentType: string; body: Buffer };

const asProblemJson: ProblemFormat = (problem) => ({
  contentType: CONTENT_TYPE,
  body: Buffer.from(JSON.stringify(problem)),
});

export function sendProblem(
  error: unknown,
  request: FastifyRequest,
  reply: FastifyReply,
  format = asProblemJson,
): void {
  const problem = toProblem(error, request);
  problems.inc({ code: problem.code });
  if (reply.sent) return void reply.raw.destroy();
  if (problem.transient) reply.header('retry-after', problem.extras.retry_after_seconds ?? 1);
  if (problem.code === 'request_timeout') reply.header('connection', 'close');
  if (problem.code === 'unauthorized') reply.header('www-authenticate', 'Bearer');
  const { contentType, body } = format(problem);
  reply.code(problem.status).header('content-type', contentType).send(body);
}

@Catch()
export class ProblemFilter implements ExceptionFilter {
  catch(error: unknown, host: ArgumentsHost): void {
    const http = host.switchToHttp();
    sendProblem(error, http.getRequest(), http.getResponse());
  }
}

/** Answers what Node's HTTP parser refuses before there is a request. */
export function answerClientError(error: NodeJS.ErrnoException, socket: Duplex): void {
  const overflow = error.code === 'HPE_HEADER_OVERFLOW';
  if (!socket.writable || !error.code?.startsWith('HPE_')) return void socket.destroy();
  const problem = overflow
    ? new Problem('too_large', `The URL and headers are larger than ${LIMITS.headerBytes / 1024} KiB. Shorten them.`)
    : invalid({ field: 'request', detail: 'Not valid HTTP/1.1. Percent-encode the URL, and check the headers.' });
  problems.inc({ code: problem.code });
  const status = overflow ? 431 : problem.status;
  const body = JSON.stringify({ ...problem.toJSON(), status });
  const headers = `Content-Type: ${CONTENT_TYPE}\r\nContent-Length: ${body.length}\r\nConnection: close`;
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${body}`, () => socket.destroy());
}
