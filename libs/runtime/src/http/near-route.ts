import type { IncomingMessage } from 'node:http';
import type { FastifyInstance, FastifyRequest } from 'fastify';

/** Each route's pattern, with its methods. */
type Routes = Map<string, Set<string>>;

const routesByServer = new WeakMap<object, Routes>();
const routesOf = ({ server }: FastifyInstance): Routes => routesByServer.get(server) ?? new Map<string, Set<string>>();

export function noteRoutes(fastify: FastifyInstance): void {
  const routes: Routes = new Map();
  routesByServer.set(fastify.server, routes);
  fastify.addHook('onRoute', ({ url, method }) => {
    if (!url.includes('*')) routes.set(url, new Set([...(routes.get(url) ?? []), method].flat()));
  });
}

const segmentsFit = (wanted: string[], given: string[]): boolean =>
  wanted.length === given.length && wanted.every((part, at) => part.startsWith(':') || part === given[at]);

/** Whether a route of this method takes an id where the path ends in a slash. */
function lacksId(routes: Routes, method: string, path: string): boolean {
  const given = path.split('/');
  return [...routes].some(([pattern, methods]) => methods.has(method) && segmentsFit(pattern.split('/'), given));
}

/**
 * Drops a slash at the end of the path. A request that changes something keeps it if an id could follow, so that
 * `DELETE /things/$ID` with an empty variable never becomes `DELETE /things`.
 */
export function withoutEndSlash(this: FastifyInstance, { url = '/', method = 'GET' }: IncomingMessage): string {
  const query = url.indexOf('?');
  const end = query === -1 ? url.length : query;
  if (end < 2 || url[end - 1] !== '/') return url;
  const isRead = ['GET', 'HEAD', 'OPTIONS'].includes(method);
  return isRead || !lacksId(routesOf(this), method, url.slice(0, end)) ? url.slice(0, end - 1) + url.slice(end) : url;
}

/** Leaves out what people get wrong: slashes, letter case, plurals, and a prefix that is missing or doubled. */
function outlineOf(path: string): string[] {
  const segments = path.toLowerCase().split('/').filter(Boolean);
  const first = segments.findIndex((segment) => !/^(api|v\d)$/.test(segment));
  return segments.slice(first).map((segment) => segment.replaceAll('_', '-').replace(/(ies|y|s)$/, ''));
}

function hintAtRoute(routes: Routes, method: string, path: string): string | undefined {
  const given = outlineOf(path);
  const near = [...routes].filter(([pattern]) => segmentsFit(outlineOf(pattern), given));
  const withMethod = near.filter(([, methods]) => methods.has(method));
  const hints = (withMethod.length > 0 ? withMethod : near).flatMap(([pattern, methods]) =>
    (methods.has(method) ? [method] : [...methods].filter((each) => each !== 'HEAD')).map(
      (each) => `${each} ${pattern.replace(/:(\w+)/g, '{$1}')}`,
    ),
  );
  return hints.length > 0 ? `Did you mean ${hints.sort().join(' or ')}?` : undefined;
}

const GATEWAY_PATHS = /^\/events(\/|$)/;
const CORE_PATHS = /^\/(v1|q|mcp|auth|assets|openapi\.json|)(\/|$)/;

/** Says why a request matched no route, and what it may have meant. It never quotes the URL, which may hold a secret. */
export function explainNoRoute({ originalUrl: url, method, server }: FastifyRequest): string {
  const routes = routesOf(server);
  const [path = ''] = url.split(/[?&]/, 1);
  const [isGateway, isCore] = [routes.has('/events'), routes.has('/v1/runs')];
  if (!isGateway && GATEWAY_PATHS.test(path))
    return 'The gateway serves /events, and this process is not one. Check the address, or the routes of your proxy.';
  if (!isCore && CORE_PATHS.test(path))
    return 'The core serves this path, and this process is not one. Check the address, or the routes of your proxy.';
  if (/.\/$/.test(path) && lacksId(routes, method, path))
    return 'The path ends in a slash, where a name or an id is missing.';
  const query = url[path.length] === '&' && 'A query string begins with "?".';
  const advice = hintAtRoute(routes, method, path) ?? (isCore && 'The routes are listed in /openapi.json.');
  return [`There is no such route for ${method}.`, advice, query].filter(Boolean).join(' ');
}
