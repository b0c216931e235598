// Only Nest's types are imported. The server in this package pins its own Nest, so a class imported here could come
// from another copy than the app's, and would then be no token that the app's injector knows.
import type { ServerResponse } from 'node:http';
import type {
  CallHandler,
  DynamicModule,
  ExecutionContext,
  FactoryProvider,
  HttpServer,
  MiddlewareConsumer,
  NestInterceptor,
  NestModule,
  OnApplicationShutdown,
} from '@nestjs/common';
import type { APP_INTERCEPTOR } from '@nestjs/core';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { tap, type Observable } from 'rxjs';
import { Runfeed } from '../../runfeed.js';
import { routeOf as expressRouteOf, watchRequest, type ExpressApp, type ExpressRequest } from '../express/trail.js';
import { addHooks } from '../fastify/hooks.js';
import { RequestRuns, type RequestRunOptions } from '../requests.js';

export type { ExtraFields } from '../recorder.js';

/** `Request` is the request of the app's adapter: Fastify's or Express's. */
export type RunfeedModuleOptions<Request = unknown> = RequestRunOptions<Request>;

export interface RunfeedModuleAsyncOptions<Request = unknown> {
  imports?: DynamicModule['imports'];
  inject?: FactoryProvider['inject'];
  useFactory: (...injected: never[]) => RunfeedModuleOptions<Request> | Promise<RunfeedModuleOptions<Request>>;
}

const GLOBAL_INTERCEPTOR: typeof APP_INTERCEPTOR = 'APP_INTERCEPTOR';
const OPTIONS = Symbol('RunfeedModuleOptions');

function routeOf(request: object): string | undefined {
  return (request as Partial<FastifyRequest>).routeOptions?.url ?? expressRouteOf(request as ExpressRequest);
}

type Handle = (request: ExpressRequest, response: ServerResponse, next?: unknown) => void;

/** Sees what a handler or a pipe throws, which an exception filter would otherwise hide. */
class RunfeedInterceptor implements NestInterceptor {
  readonly #runs: RequestRuns<object>;

  constructor(runs: RequestRuns<object>) {
    this.#runs = runs;
  }

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    const error = (thrown: unknown): void => this.#runs.noteError(context.switchToHttp().getRequest(), thrown);
    return next.handle().pipe(tap({ error }));
  }
}

/** Records each request as a run, and provides `Runfeed` to every module. */
export class RunfeedModule implements NestModule, OnApplicationShutdown {
  readonly #runs: RequestRuns<object>;

  constructor(runs: RequestRuns<object>) {
    this.#runs = runs;
  }

  static forRoot<Request = unknown>(options: RunfeedModuleOptions<Request>): DynamicModule {
    return RunfeedModule.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync<Request = unknown>(options: RunfeedModuleAsyncOptions<Request>): DynamicModule {
    const { imports, inject, useFactory } = options;
    // This is what a decorator would write for the constructor. Nest has loaded `reflect-metadata` by now.
    Reflect.defineMetadata('design:paramtypes', [RequestRuns], RunfeedModule);
    const fromRuns = (make: (runs: RequestRuns<object>) => unknown) => ({ inject: [RequestRuns], useFactory: make });
    return {
      module: RunfeedModule,
      global: true,
      imports,
      providers: [
        { provide: OPTIONS, inject, useFactory },
        {
          provide: RequestRuns,
          inject: [OPTIONS],
          useFactory: (given: RunfeedModuleOptions<object>) => new RequestRuns(given, routeOf),
        },
        { provide: Runfeed, ...fromRuns((runs) => runs.recorder.runfeed) },
        { provide: GLOBAL_INTERCEPTOR, ...fromRuns((runs) => new RunfeedInterceptor(runs)) },
      ],
      exports: [Runfeed],
    };
  }

  /** Requests are watched below Nest, because an interceptor never sees one that a guard refuses or no route matches. */
  configure(consumer: MiddlewareConsumer): void {
    const adapter = (consumer as MiddlewareConsumer & { getHttpAdapter(): HttpServer }).getHttpAdapter();
    if (adapter.getType() === 'fastify') return addHooks(adapter.getInstance() as FastifyInstance, this.#runs);
    // Every request goes through `handle`, whichever server has taken it, and before the middleware that the app has added.
    const app = adapter.getInstance() as ExpressApp & { handle: Handle };
    const handle = app.handle.bind(app);
    app.handle = (request, response, next) => {
      watchRequest(this.#runs, app, request, response);
      handle(request, response, next);
    };
  }

  onApplicationShutdown(): Promise<void> {
    return this.#runs.close();
  }
}
