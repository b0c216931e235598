import { once } from 'node:events';
import { createServer } from 'node:http';
import { Catch, Controller, Get, Inject, Module, Sse, UseFilters, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import express from 'express';
import { concatMap, interval } from 'rxjs';
import { expect, onTestFinished, test } from 'vitest';
import { Runfeed } from '#client';
import { RunfeedModule } from '#client/nest';
import { useDeployment } from '../harness/vitest.js';
import { brief, fail, statusOf, workspaceOf } from './requests.js';

const deployment = useDeployment({ shared: true });
const workspace = () => workspaceOf(deployment);
const QUIET = { logger: false, abortOnError: false };

const decorate = (decorators, target, method = undefined) =>
  Reflect.decorate(decorators, target, method, method && Object.getOwnPropertyDescriptor(target, method));

class Shortage extends Error {}
class ShortageFilter {
  catch(_error, host) {
    host.switchToHttp().getResponse().status(503).send('sorry');
  }
}
decorate([Catch(Shortage)], ShortageFilter);

class Orders {
  constructor(runfeed) {
    this.runfeed = runfeed;
  }
  async one() {
    return (await this.runfeed.me()).name;
  }
  all() {}
  guarded() {}
  events() {
    return interval(1).pipe(concatMap(async (count) => (count < 2 ? { data: 'tick' } : fail('the feed broke')())));
  }
  short() {
    throw new Shortage('out of stock');
  }
}
Inject(Runfeed)(Orders, undefined, 0);
decorate([Controller('orders')], Orders);
decorate([Get()], Orders.prototype, 'all');
decorate([Sse(':id/events')], Orders.prototype, 'events');
decorate([Get(':id')], Orders.prototype, 'one');
decorate([Get(':id/guarded'), UseGuards({ canActivate: () => false })], Orders.prototype, 'guarded');
decorate([Get(':id/short'), UseFilters(ShortageFilter)], Orders.prototype, 'short');

/** On Express, Nest adds a module's middleware as a route. */
class WithMiddleware {
  configure(consumer) {
    consumer.apply((_request, _response, next) => next()).forRoutes('*');
  }
}

const moduleOf = (metadata, type = class {}) => decorate([Module(metadata)], type);

test.for(Object.entries({ Express: ExpressAdapter, Fastify: FastifyAdapter }))(
  'on %s, it records what handlers, guards, filters and middleware answer',
  async ([, Adapter]) => {
    const { client, read } = await workspace();
    const settings = moduleOf({ providers: [{ provide: 'client', useValue: client }], exports: ['client'] });
    const useFactory = async (given) => ({
      ...given,
      fields: ({ params }) => ({ labels: { order: params?.id } }),
    });
    const imports = [
      RunfeedModule.forRootAsync({ imports: [settings], inject: ['client'], useFactory }),
      moduleOf({ controllers: [Orders] }, WithMiddleware),
    ];
    const app = await NestFactory.create(moduleOf({ imports }), new Adapter(), QUIET);
    onTestFinished(() => app.close());
    app.setGlobalPrefix('v1');
    app.use((request, response, next) => (request.headers.refuse ? response.writeHead(429).end() : next()));
    await app.listen(0, '127.0.0.1');
    const url = `${await app.getUrl()}/v1`;

    expect(await (await fetch(`${url}/orders/7`)).text()).toBe('admin');
    for (const path of ['orders/7/guarded', 'orders/7/short', 'orders/7/events', 'secret', '../secret'])
      await statusOf(`${url}/${path}`);
    await statusOf(`${url}/orders/7`, { headers: { refuse: 'yes' } });
    await app.close();

    const runs = await read();
    expect(runs.map(brief)).toEqual([
      'GET /v1/orders/:id | success | 200',
      'GET /v1/orders/:id/guarded | success | 403',
      'GET /v1/orders/:id/short | error | 503 | out of stock',
      'GET /v1/orders/:id/events | error | 200 | the feed broke',
      'GET (no route) | success | 404',
      'GET (no route) | success | 404',
      // Express routes a request only after its middleware.
      `GET ${Adapter === ExpressAdapter ? '(no route)' : '/v1/orders/:id'} | success | 429`,
    ]);
    expect(runs[0].labels).toEqual({ order: '7' });
  },
);

test('starts and stops in an app that serves no HTTP', async () => {
  const { client } = await workspace();
  const root = moduleOf({ imports: [RunfeedModule.forRoot(client)] });
  const app = await NestFactory.createApplicationContext(root, QUIET);
  expect(await app.get(Runfeed).me()).toMatchObject({ name: 'admin' });
  await app.close();
});

test("records on a server of the app's own, which Nest has not made", async () => {
  const { client, read } = await workspace();
  const root = moduleOf({ imports: [RunfeedModule.forRoot(client)], controllers: [Orders] });
  const instance = express();
  const app = await NestFactory.create(root, new ExpressAdapter(instance), QUIET);
  await app.init();
  const server = createServer(instance).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  for (const path of ['orders', 'secret']) await statusOf(`http://127.0.0.1:${server.address().port}/${path}`);
  await app.close();
  expect((await read()).map(brief)).toEqual(['GET /orders | success | 200', 'GET (no route) | success | 404']);
});
