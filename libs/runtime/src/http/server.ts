import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { ArgumentMetadata, DynamicModule, PipeTransform } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter, type NestFastifyApplication } from '@nestjs/platform-fastify';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { ZodType } from 'zod';
import { compiled, LIMITS, validate } from '#protocol';
import { noteConnection } from '../concurrency/slices.js';
import { logger, nestLogger } from '../logger.js';
import type { Settings } from '../settings.js';
import { hasTinyBody, PendingBody } from './body.js';
import { REPLIES, SMALL_BYTES } from './budgets.js';
import { noteRoutes, withoutEndSlash } from './near-route.js';
import { answerClientError, ProblemFilter, sendProblem } from './problems.js';

function requestId({ headers }: IncomingMessage): string {
  const given = headers['x-request-id'];
  return typeof given === 'string' && /^[\w.:-]{1,128}$/.test(given) ? given : randomUUID();
}

/** Charges a reply to a budget until its client has read it. Only reads are refused, as a write has committed. */
function holdUntilRead(request: FastifyRequest, { raw }: FastifyReply, payload: unknown): void {
  const { body, method, tenant = '' } = request;
  const isLarge = typeof payload === 'string' && payload.length > SMALL_BYTES;
  const memory =
    isLarge && method === 'GET' ? REPLIES.take(tenant, payload.length) : body instanceof PendingBody && body;
  if (!memory) return;
  if (raw.closed || (!isLarge && hasTinyBody(request))) memory.release();
  else raw.once('close', () => memory.release());
}

/** Logs the route's pattern, as the URL may hold a token. Overload would flood the logger, so only metrics show it. */
function logRequest(request: FastifyRequest, { statusCode: status }: FastifyReply): void {
  const level = status >= 400 && status !== 429 && status !== 503 ? 'info' : 'debug';
  if (!logger.isLevelEnabled(level)) return;
  logger[level](
    { request_id: request.id, method: request.method, route: request.routeOptions.url, status },
    'Answered a request',
  );
}

function boundBodies(fastify: FastifyInstance): void {
  fastify.removeAllContentTypeParsers();
  // Fastify remembers its choice of parser only for a type that is named.
  for (const type of ['application/json', '*'])
    fastify.addContentTypeParser(type, (request, _payload, done) => done(null, new PendingBody(request)));
  // A body's memory is held at least until the reply, because its write stays queued even if the client hangs up.
  fastify.addHook('onSend', (request, reply, payload, done) => {
    reply.header('x-request-id', request.id);
    holdUntilRead(request, reply, payload);
    logRequest(request, reply);
    done();
  });
}

export async function createServer(root: DynamicModule, settings: Settings): Promise<NestFastifyApplication> {
  const adapter = new FastifyAdapter({
    http: { maxHeaderSize: LIMITS.headerBytes },
    routerOptions: { maxParamLength: LIMITS.headerBytes },
    rewriteUrl: withoutEndSlash,
    requestTimeout: 60_000,
    connectionTimeout: 90_000,
    // A 503 would make `EventSource` give up for good, and a core can still commit while it closes.
    return503OnClosing: false,
    skipMiddie: true,
    genReqId: requestId,
    frameworkErrors: sendProblem,
    clientErrorHandler: answerClientError,
  });
  boundBodies(adapter.getInstance());
  noteRoutes(adapter.getInstance());
  adapter.getInstance().server.on('connection', noteConnection);

  const options = { bodyParser: false, abortOnError: false, logger: nestLogger };
  const app = await NestFactory.create<NestFastifyApplication>(root, adapter, options);
  app.useGlobalPipes(new ValidationPipe()).useGlobalFilters(new ProblemFilter());
  const origins = settings.RUNFEED_CORS_ORIGINS;
  if (origins.length > 0) {
    app.enableCors({
      origin: origins.includes('*') ? '*' : origins,
      methods: ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'],
      allowedHeaders: [
        'X-API-Key',
        'Authorization',
        'Last-Event-ID',
        'Content-Type',
        'Content-Encoding',
        'Cache-Control',
        'Idempotency-Key',
        'If-Match',
        'If-None-Match',
        'Prefer',
        'traceparent',
        'tracestate',
        'baggage',
        'Mcp-Protocol-Version',
        'Mcp-Session-Id',
        'Mcp-Method',
        'Mcp-Name',
      ],
      exposedHeaders: [
        'ETag',
        'Preference-Applied',
        'Retry-After',
        'X-Request-Id',
        'Mcp-Session-Id',
        'Runfeed-Run-Id',
        'Runfeed-Truncated',
      ],
      maxAge: 3600,
      strictPreflight: false,
    });
  }
  return app;
}

/** Checks each argument against the schema on its decorator, from which `/openapi.json` is generated too. */
class ValidationPipe implements PipeTransform {
  transform(value: unknown, { schema, type, data }: ArgumentMetadata): unknown {
    if (!(schema instanceof ZodType)) return value;
    if (value instanceof PendingBody) return value.checked(schema);
    return validate(compiled(schema), value, data ?? type);
  }
}
