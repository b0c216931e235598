import { applyDecorators, Header } from '@nestjs/common';
import { ApiCreatedResponse, ApiHeader } from '@nestjs/swagger';
import type { FastifyRequest } from 'fastify';
import { Requires } from '#access';
import { fields, validate, workspaceOf, writeReply, type Principal, type WorkspaceQuery } from '#protocol';
import type { WriteContext } from './log-writer.js';

/** For handlers that answer with JSON text, which keeps envelopes from being parsed and serialized again. */
export const JsonText = (): MethodDecorator => Header('content-type', 'application/json; charset=utf-8');

/** What the routes that append to the log have in common. */
export function WriteRoute(): MethodDecorator {
  return applyDecorators(
    Requires('member', 'write'),
    JsonText(),
    ApiHeader({ name: 'Idempotency-Key', required: false, description: 'Makes the whole request safe to repeat.' }),
    ApiCreatedResponse({ description: 'Committed: the envelope, or an array of them.', standardSchema: writeReply }),
  );
}

export function writeContext(principal: Principal, query: WorkspaceQuery, { headers }: FastifyRequest): WriteContext {
  const key = headers['idempotency-key'];
  return {
    principal,
    workspaceId: workspaceOf(principal, query.workspace),
    requestKey: key === undefined ? undefined : validate(fields.name, key, 'Idempotency-Key'),
  };
}
