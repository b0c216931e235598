// The decorators with which a route learns who calls it, and about which workspace.
import { applyDecorators, createParamDecorator, Injectable, UseGuards } from '@nestjs/common';
import type { CanActivate, ExecutionContext } from '@nestjs/common';
import type { ApiQueryOptions } from '@nestjs/swagger';
import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { WriteRate, type WriteContext } from '#log';
import { fields, validate, workspaceOf, workspaceQuery, writeReply } from '#protocol';
import type { Principal, WorkspaceQuery } from '#protocol';
import { Answers, Documented, JsonText } from '#runtime';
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
): ParameterDecorator {
  const resolve = (_data: unknown, context: ExecutionContext): unknown => {
    const request = context.getArgByIndex<FastifyRequest>(0);
    return make(callerOf(context), validate(schema, request.query, 'query'), request);
  };
  const parameters = Documented(({ ApiQuery }) => {
    const { properties = {}, required = [] } = z.toJSONSchema(schema, { io: 'input', target: 'openapi-3.0' });
    return Object.entries(properties).map(([name, field]) => {
      const { description } = field as { description?: string };
      return ApiQuery({ name, description, required: required.includes(name), schema: field } as ApiQueryOptions);
    });
  });
  const document: ParameterDecorator = (target, method = '') =>
    void parameters(target, method, Object.getOwnPropertyDescriptor(target, method) ?? {});
  return createParamDecorator(resolve, [document])();
}

/** Returns a `Scope`. The workspace is the key's own, or for an operator the one named by `?workspace=`. */
export function Workspace(schema: z.ZodType<WorkspaceQuery> = workspaceQuery): ParameterDecorator {
  return withQuery(schema, (by, query): Scope => ({ by, workspaceId: workspaceOf(by, query.workspace), query }));
}

/** Returns a `WriteContext`, which is the scope with the headers that a write to the log takes. */
export function Writing(): ParameterDecorator {
  return withQuery(workspaceQuery, (by, query, request): WriteContext => {
    const workspaceId = workspaceOf(by, query.workspace);
    return { principal: by, workspaceId, traceparent: traceparentOf(request), requestKey: idempotencyKeyOf(request) };
  });
}

export function idempotencyKeyOf({ headers }: FastifyRequest): string | undefined {
  const key = headers['idempotency-key'];
  return key === undefined ? undefined : validate(fields.name, key, 'Idempotency-Key');
}

/** A malformed `traceparent` header is ignored rather than refused, as the W3C standard asks. */
export function traceparentOf({ headers }: FastifyRequest): string | undefined {
  return fields.TRACEPARENT.exec(String(headers.traceparent))?.[0];
}

/** Refuses a workspace that is over its write rate before the body is parsed, as parsing is most of a flood's cost. */
@Injectable()
class WriteRateGuard implements CanActivate {
  constructor(private readonly rate: WriteRate) {}

  canActivate(context: ExecutionContext): boolean {
    const { role, workspaceId } = callerOf(context);
    if (role !== 'operator') this.rate.refuseIfSpent(workspaceId);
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
