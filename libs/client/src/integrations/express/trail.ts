// Express tells a middleware neither the patterns of the routers that a request passes, nor what a later handler throws.
// Both go through two methods of its layers, so those are wrapped. The wrappers only take notes.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { RequestRuns } from '../requests.js';
import { mountPattern, type Layer } from './mount-pattern.js';

interface Route {
  path: string | RegExp | string[];
  methods: Record<string, boolean | undefined>;
}

export interface ExpressRequest extends IncomingMessage {
  baseUrl?: string;
  res?: ServerResponse;
}

export interface ExpressRouter {
  stack: object[];
}

export interface ExpressApp {
  use(handler: (request: unknown, response: unknown, next: () => void) => void): unknown;
  /** Express 4 has the first, and throws if the second is read. */
  _router?: ExpressRouter;
  router: ExpressRouter;
}

/** A `use()` that a request has entered. */
interface Mount {
  layer: Layer;
  baseUrl: string;
  outer?: Mount;
}

/** The way that one request has taken. */
class Trail {
  readonly onError: ((error: unknown) => void)[] = [];
  /** A router gives each of its layers the same `next`, which so tells in which router a layer is. */
  readonly #routers = new Map<unknown, Mount | undefined>();
  #mount?: Mount;
  #matched?: { route: Route; mount?: Mount; hasPassedOn?: boolean };

  enter(layer: Layer & { route?: Route }, { baseUrl = '' }: ExpressRequest, next: unknown): void {
    // The handlers of a route are layers too.
    if ('method' in layer) return;
    if (!this.#routers.has(next)) this.#routers.set(next, this.#mount);
    const outer = this.#routers.get(next);
    this.#mount = layer.route ? outer : { layer, baseUrl, outer };
    if (layer.route) this.#matched = { route: layer.route, mount: outer };
    else if (this.#matched) this.#matched.hasPassedOn = true;
  }

  routeFor(statusCode: number | undefined): string | undefined {
    if (!this.#matched) {
      // A middleware has answered, as that of a GraphQL server or of static files does.
      const prefix = statusCode === 404 ? '' : patternOf(this.#mount);
      return prefix ? `${prefix}/*` : undefined;
    }
    const { route, mount, hasPassedOn } = this.#matched;
    if (statusCode === 404 && (hasPassedOn || isCatchAll(route))) return undefined;
    const [prefix, path] = [patternOf(mount), String(route.path)];
    if (prefix && (path === '/' || path === '')) return prefix;
    return prefix && !path.startsWith('/') ? `${prefix}/${path}` : prefix + path;
  }
}

function patternOf(mount: Mount | undefined): string {
  if (!mount) return '';
  return patternOf(mount.outer) + mountPattern(mount.layer, mount.baseUrl.slice(mount.outer?.baseUrl.length));
}

/** `all('*')` is how many apps, and Nest under a global prefix, answer what no route has matched. */
const isCatchAll = ({ path, methods }: Route): boolean =>
  Boolean(methods._all ?? methods.trace) && /^[/{(.]*\*\w*[)}]?$/.test(String(path));

const trails = new WeakMap<object, Trail>();
/** The prototypes of layers that have been wrapped, and the apps that have been prepared. */
const prepared = new WeakSet<object>();

function trailOf(request: object): Trail {
  let trail = trails.get(request);
  if (!trail) trails.set(request, (trail = new Trail()));
  return trail;
}

type Method = (this: Layer, ...given: unknown[]) => unknown;

/** From now on, every request through the copy of Express that made this router leaves a trail. */
export function observeLayers({ stack }: ExpressRouter): void {
  const prototype = Object.getPrototypeOf(stack[0]) as Record<string, Method>;
  if (prepared.has(prototype)) return;
  prepared.add(prototype);
  const before = (names: string[], note: Method): void => {
    for (const name of names) {
      const original = prototype[name];
      if (!original) continue;
      prototype[name] = function (...given) {
        note.apply(this, given);
        return original.apply(this, given);
      };
    }
  };
  before(['handleRequest', 'handle_request'], function (request, _response, next) {
    trailOf(request as object).enter(this, request as ExpressRequest, next);
  });
  before(['handleError', 'handle_error'], (error, request) => {
    for (const listener of trailOf(request as object).onError) listener(error);
  });
}

/** Records a request of an app. It is called for requests only, so the app has all its routes by then. */
export function watchRequest<Request extends ExpressRequest>(
  runs: Pick<RequestRuns<Request>, 'watch' | 'noteError'>,
  app: ExpressApp,
  request: Request,
  response: ServerResponse,
): void {
  if (!prepared.has(app)) {
    prepared.add(app);
    // An error or a request that nothing handles would pass no further layer without this last one.
    app.use((_request, _response, next) => next());
    observeLayers(app._router ?? app.router);
  }
  trailOf(request).onError.push((error) => runs.noteError(request, error));
  runs.watch({ request, incoming: request, response });
}

/** Gives the whole pattern of the route that took the request, through all the routers above it. */
export const routeOf = (request: ExpressRequest): string | undefined =>
  trails.get(request)?.routeFor(request.res?.statusCode);
