import express, { type Request, type RequestHandler } from 'express';
import type { Runfeed } from '../../runfeed.js';
import { RequestRuns, type RequestRunOptions } from '../requests.js';
import { observeLayers, routeOf, watchRequest, type ExpressApp } from './trail.js';

export type { ExtraFields } from '../recorder.js';
export type RunfeedMiddlewareOptions = RequestRunOptions<Request>;

export type RunfeedMiddleware = RequestHandler & {
  /** The client that it records with. */
  runfeed: Runfeed;
  /** Sends the last runs. Call it once the server has closed, before the process exits. */
  close(): Promise<void>;
};

/** Records each request as a run: `app.use(runfeedMiddleware({ url, key }))`, before any other middleware. */
export function runfeedMiddleware(options: RunfeedMiddlewareOptions): RunfeedMiddleware {
  const runs = new RequestRuns(options, routeOf);
  const middleware: RequestHandler = (request, response, next) => {
    watchRequest(runs, request.app as unknown as ExpressApp, request, response);
    next();
  };
  // If the middleware is in a router, even the first request has passed other layers by the time that it gets here.
  observeLayers(express.Router().use(middleware));
  return Object.assign(middleware, { runfeed: runs.recorder.runfeed, close: () => runs.close() });
}
