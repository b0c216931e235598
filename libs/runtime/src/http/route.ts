import { applyDecorators, createParamDecorator, Header, HttpCode, SetMetadata } from '@nestjs/common';
import type { ExecutionContext } from '@nestjs/common';
import type * as Swagger from '@nestjs/swagger';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { z } from 'zod';
import { Problem, problemReply } from '#protocol';

export const IS_PUBLIC = Symbol('Public');

/** Lets a controller or a route be called without a key. Every other route needs one. */
export const Public = (): ClassDecorator & MethodDecorator => SetMetadata(IS_PUBLIC, true);

type Decorator = (target: never, key: never, descriptor: never) => unknown;

const deferred: ((swagger: typeof Swagger) => void)[] = [];

/** Applies Swagger's decorators once that library is loaded. It is slow to load, and only `/openapi.json` needs it. */
export function Documented(decoratorsOf: (swagger: typeof Swagger) => Decorator[]): ClassDecorator & MethodDecorator {
  return (...decorated: unknown[]) => {
    deferred.push((swagger) => decoratorsOf(swagger).forEach((each) => each(...(decorated as Parameters<Decorator>))));
  };
}

export async function loadSwagger(): Promise<typeof Swagger> {
  const swagger = await import('@nestjs/swagger');
  for (const document of deferred.splice(0)) document(swagger);
  return swagger;
}

/** Leaves a controller out of `/openapi.json`. */
export const Undocumented = (): ClassDecorator => Documented(({ ApiExcludeController }) => [ApiExcludeController()]);

/** Sets a route's status, and describes the route in `/openapi.json`. */
export function Answers(
  status: number,
  summary: string,
  standardSchema?: z.ZodType,
  description = status === 204 ? 'Done.' : 'The result.',
): MethodDecorator {
  return applyDecorators(
    HttpCode(status),
    Documented(({ ApiOperation, ApiResponse, ApiSecurity }) => [
      ApiOperation({ summary }),
      ApiSecurity('api_key'),
      ApiSecurity('bearer'),
      ApiResponse(standardSchema ? { status, description, standardSchema } : { status, description }),
      ApiResponse({ status: 'default', description: 'A problem (RFC 9457).', standardSchema: problemReply }),
    ]),
  );
}

export const JSON_TEXT = 'application/json; charset=utf-8';

/** Whether the request has the preference of RFC 7240 for an answer with no body. */
export function prefersMinimal({ headers: { prefer } }: FastifyRequest): boolean {
  return prefer !== undefined && /(^|,)\s*return\s*=\s*"?minimal"?\s*($|[,;])/i.test(String(prefer));
}

/** For handlers that answer with JSON text, which keeps envelopes from being parsed and serialized again. */
export const JsonText = (): MethodDecorator => Header('content-type', JSON_TEXT);

/** Aborts when the response closes, whether it was finished or the client left. */
export function closeSignalOf({ raw }: FastifyReply): AbortSignal {
  const controller = new AbortController();
  const abort = (): void => controller.abort(new Problem('unavailable', 'The client left before the answer.'));
  if (raw.closed || raw.destroyed) abort();
  else raw.once('close', abort);
  return controller.signal;
}

/** Returns a handler its `closeSignalOf`. */
export const CloseSignal = createParamDecorator((_data: unknown, context: ExecutionContext) =>
  closeSignalOf(context.getArgByIndex<FastifyReply>(1)),
);

/** What a caller may put on a read. */
export interface ReadOptions {
  /** The read is dropped or cancelled once this aborts. */
  signal: AbortSignal;
  maxBytes?: number;
}

/** The server drops a connection that is silent for 90 s. This allows enough time to run a query and record it. */
export function allowSilence({ raw }: FastifyRequest, querySeconds: number): void {
  raw.setTimeout((querySeconds + 60) * 1000);
}
