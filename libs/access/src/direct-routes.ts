// The busiest routes skip Nest's guards, pipes and filters, because a small write is cheaper without them. Fastify calls
// the handler below, which does the same checks in the same order. Nest still registers and documents the route.
import { Body, Injectable, type Type } from '@nestjs/common';
import { HttpAdapterHost, ModuleRef } from '@nestjs/core';
import { RouteConfig, type FastifyAdapter } from '@nestjs/platform-fastify';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { z } from 'zod';
import { WriteRate } from '#log';
import type { Principal } from '#protocol';
import { JSON_TEXT, prefersMinimal, readBody, sendProblem } from '#runtime';
import { KeyGuard } from './guard.js';

/** A parameter's decorator, with the function that gives the parameter's value. */
export type ScopeParameter = ParameterDecorator & { of: (by: Principal, request: FastifyRequest) => unknown };

interface Options {
  status: number;
  scope: ScopeParameter;
  body: z.ZodType;
  /** Whether it appends to the log. It is then held to the write rate, and takes `Prefer: return=minimal`. */
  appends?: boolean;
}

type Method = (scope: unknown, input: unknown, id?: string) => Promise<unknown>;

declare module 'fastify' {
  interface FastifyContextConfig {
    direct?: Options & { controller: Type; method: Method };
  }
}

/** The method takes the scope, the checked body and the path's `id`. It answers with JSON text or an object. */
export function Direct(options: Options): MethodDecorator {
  return (prototype, key, descriptor) => {
    options.scope(prototype, key, 0);
    Body({ schema: options.body })(prototype, key, 1);
    const direct = { ...options, controller: prototype.constructor as Type, method: descriptor.value as Method };
    RouteConfig({ direct })(prototype, key, descriptor);
  };
}

/** Refuses a workspace that is over its write rate before the body is parsed, as parsing is most of a flood's cost. */
export function refuseIfOverRate(rate: WriteRate, { role, workspaceId }: Principal): void {
  if (role !== 'operator') rate.refuseIfSpent(workspaceId);
}

@Injectable()
export class DirectRoutes {
  constructor(
    { httpAdapter }: HttpAdapterHost<FastifyAdapter>,
    modules: ModuleRef,
    private readonly guard: KeyGuard,
    private readonly rate: WriteRate,
  ) {
    httpAdapter.getInstance().addHook('onRoute', (route) => {
      if (!route.config?.direct) return;
      const { controller, method, ...options } = route.config.direct;
      const serve = this.handlerOf(options, controller, method, modules.get(controller, { strict: false }));
      route.handler = (request, reply) => void serve(request, reply);
    });
  }

  private handlerOf({ status, scope, body, appends }: Options, controller: Type, method: Method, instance: unknown) {
    const requirement = this.guard.requirementOf(controller, method, 'POST');
    return async (request: FastifyRequest, reply: FastifyReply): Promise<void> => {
      try {
        const admitted = this.guard.admit(request, requirement);
        const by = admitted instanceof Promise ? await admitted : admitted;
        if (appends) refuseIfOverRate(this.rate, by);
        const { id } = request.params as { id?: string };
        const result = await method.call(instance, scope.of(by, request), await readBody(request, body), id);
        reply.code(status);
        if (appends && prefersMinimal(request)) reply.header('preference-applied', 'return=minimal').send();
        else reply.header('content-type', JSON_TEXT).send(result);
      } catch (error) {
        sendProblem(error, request, reply);
      }
    };
  }
}
