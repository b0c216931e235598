import type { AddressInfo } from 'node:net';
import { Module, type DynamicModule, type INestApplication, type Type } from '@nestjs/common';
import { HealthController } from './http/health.controller.js';
import { createServer } from './http/server.js';
import { logger } from './logger.js';
import { serveMetrics } from './metrics.js';
import { loadSettings, SETTINGS, StartupError, type Settings } from './settings.js';
import { Sweeps } from './sweeps.js';
import { VERSION } from './version.js';

/** What an app contributes to a process. One process may run several. */
export interface ServiceRole {
  name: string;
  module: Type;
  configure?: (app: INestApplication) => void;
}

export interface Service {
  url: string;
  stop: () => Promise<void>;
}

/** Time for requests and commits in flight, after the drain. */
const SHUTDOWN_GRACE_MS = 8000;

@Module({ controllers: [HealthController] })
class RuntimeModule {}

function rootModule(roles: ServiceRole[], settings: Settings): DynamicModule {
  return {
    module: RuntimeModule,
    global: true,
    imports: roles.map((role) => role.module),
    providers: [{ provide: SETTINGS, useValue: settings }, Sweeps],
    exports: [SETTINGS, Sweeps],
  };
}

function explainListenError(setting: string): (error: NodeJS.ErrnoException) => never {
  return (error) => {
    if (error.code === 'EADDRINUSE') throw new StartupError(`${setting} is in use. Set it to a free port.`);
    if (error.syscall) throw new StartupError(`Cannot listen (${error.code}). Check HOST and ${setting}.`);
    throw error;
  };
}

export async function startService(roles: ServiceRole[], settings: Settings): Promise<Service> {
  const { HOST, PORT, METRICS_PORT } = settings;
  logger.level = settings.RUNFEED_LOG_LEVEL;
  logger.setBindings({ role: roles.map((role) => role.name).join('+') });

  const app = await createServer(rootModule(roles, settings), settings);
  for (const role of roles) role.configure?.(app);
  const metrics = METRICS_PORT && (await serveMetrics(HOST, METRICS_PORT).catch(explainListenError('METRICS_PORT')));
  await app.init();
  await app.listen({ host: HOST, port: PORT, backlog: 4096 }).catch(explainListenError('PORT'));

  const server = app.getHttpServer();
  const url = `http://${HOST.includes(':') ? `[${HOST}]` : HOST}:${(server.address() as AddressInfo).port}`;
  logger.info({ url, version: VERSION }, 'Listening');

  const stop = async (): Promise<void> => {
    // A kept-alive connection whose request was in flight at the close would otherwise hold the server open.
    const sweeper = setInterval(() => server.listening || server.closeIdleConnections(), 100);
    let deadline: NodeJS.Timeout | undefined;
    const overdue = new Promise((resolve) => {
      deadline = setTimeout(resolve, settings.RUNFEED_DRAIN_SECONDS * 1000 + SHUTDOWN_GRACE_MS);
    });
    await Promise.race([app.close(), overdue.then(() => logger.warn('Gave up waiting for a clean shutdown'))]);
    clearInterval(sweeper);
    clearTimeout(deadline);
    if (metrics) metrics.close();
  };
  return { url, stop };
}

/** Resolves at the first SIGINT or SIGTERM. Later ones are ignored, as npm forwards the terminal's a second time. */
export function stopSignal(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => resolve());
  });
}

/** Runs `main` as the whole life of the process. */
export async function runToExit(main: () => Promise<unknown>): Promise<never> {
  try {
    await main();
    return process.exit();
  } catch (error) {
    if (error instanceof StartupError) console.error(error.message);
    else logger.fatal({ err: error }, 'Runfeed stopped');
    return process.exit(1);
  }
}

export async function serveUntilStopped(...roles: ServiceRole[]): Promise<void> {
  const service = await startService(roles, loadSettings(process.env));
  await stopSignal();
  logger.info('Shutting down');
  await service.stop();
}
