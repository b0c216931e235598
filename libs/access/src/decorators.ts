// The decorators with which a route learns who calls it, and about which workspace.
import { applyDecorators, createParamDecorator, Injectable, UseGuards } from '@nestjs/common';
import type { CanActivate, ExecutionContext } from '@nestjs/common';
import type { ApiQueryOptions } from '@nestjs/swagger';
import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { WriteRate, type WriteContext } from '#log';
import { compiled, fields, validate, workspaceOf, workspaceQuery, writeReply } from '#protocol';
import type { Principal, WorkspaceQuery } from '#protocol';
import { Answers, Documented, hasTinyBody, JsonText } from '#runtime';
import { Direct, refuseIfOverRate, type ScopeParameter } from './direct-routes.js';
import { callerOf } from './guard.js';

/** The caller, the workspace that the request is about, and the query string. */
export interface Scope<Query = WorkspaceQuery> {
  by: Principal;
  workspaceId: string;
  query: Query;
}

/** Use this only on a route that may be about all workspaces, or none. Other routes use `Workspace`. */
export const Caller = createParamDecorator((_data: unknown, context: ExecutionContext) => callerOf(context));

/** Makes a decorator that checks the query string against a schema, from which it is documented too. */
export function withQuery(
  schema: z.ZodType<WorkspaceQuery>,
  make: (by: Principal, query: WorkspaceQuery, request: FastifyRequest) => unknown,
): ScopeParameter {
  const of = (by: Principal, request: FastifyRequest): unknown =>
    make(by, validate(compiled(schema), request.query, 'query'), request);
  const resolve = (_data: unknown, context: ExecutionContext): unknown =>
    of(callerOf(context), context.getArgByIndex(0));
  const parameters = Documented(({ ApiQuery }) => {
    const { properties = {}, required = [] } = z.toJSONSchema(schema, { io: 'input', target: 'openapi-3.0' });
    return Object.entries(properties).map(([name, field]) => {
      const { description } = field as { description?: string };
      return ApiQuery({ name, description, required: required.includes(name), schema: field } as ApiQueryOptions);
    });
  });
  const document: ParameterDecorator = (target, method = '') =>
    void parameters(target, method, Object.getOwnPropertyDescriptor(target, method) ?? {});
  return Object.assign(createParamDecorator(resolve, [document])(), { of });
}

/** Returns a `Scope`. The workspace is the key's own, or for an operator the one named by `?workspace=`. */
export function Workspace(schema: z.ZodType<WorkspaceQuery> = workspaceQuery): ScopeParameter {
  return withQuery(schema, (by, query): Scope => ({ by, workspaceId: workspaceOf(by, query.workspace), query }));
}

/** Returns a `WriteContext`, which is the scope with the headers that a write to the log takes. */
export function Writing(): ScopeParameter {
  return withQuery(workspaceQuery, (by, query, request): WriteContext => ({
    principal: by,
    workspaceId: workspaceOf(by, query.workspace),
    traceparent: traceparentOf(request),
    requestKey: idempotencyKeyOf(request),
    isTiny: hasTinyBody(request),
  }));
}

export function idempotencyKeyOf({ headers }: FastifyRequest): string | undefined {
  const key = headers['idempotency-key'];
  return key === undefined ? undefined : validate(fields.name, key, 'Idempotency-Key');
}

/** A malformed `traceparent` header is ignored rather than refused, as the W3C standard asks. */
export function traceparentOf({ headers }: FastifyRequest): string | undefined {
  return headers.traceparent === undefined ? undefined : fields.TRACEPARENT.exec(String(headers.traceparent))?.[0];
}

@Injectable()
export class WriteRateGuard implements CanActivate {
  constructor(private readonly rate: WriteRate) {}

  canActivate(context: ExecutionContext): boolean {
    refuseIfOverRate(this.rate, callerOf(context));
    return true;
  }
}

/** What the routes that append to the log have in common. */
export function WriteRoute(summary: string): MethodDecorator {
  return applyDecorators(
    UseGuards(WriteRateGuard),
    JsonText(),
    Documented(({ ApiHeader }) => [
      ApiHeader({ name: 'Idempotency-Key', required: false, description: 'Makes the whole request safe to repeat.' }),
    ]),
    Answers(201, summary, writeReply, 'Committed: the envelope, or an array of them.'),
  );
}

/** A `WriteRoute` that is `Direct`. Its method takes a `WriteContext` and the body. */
export function DirectWriteRoute(summary: string, body: z.ZodType): MethodDecorator {
  const description = 'With return=minimal, the answer has no body.';
  return applyDecorators(
    Direct({ status: 201, scope: Writing(), body, appends: true }),
    WriteRoute(summary),
    Documented(({ ApiHeader }) => [ApiHeader({ name: 'Prefer', required: false, description })]),
  );
}
