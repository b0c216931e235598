import type { INestApplication } from '@nestjs/common';
import type { OpenAPIObject } from '@nestjs/swagger';
import { z } from 'zod';
import { streamQuery, threadQuery } from '#protocol';
import { loadSwagger } from '#runtime';

type Operation = NonNullable<OpenAPIObject['paths'][string]['get']>;
type Parameter = NonNullable<Operation['parameters']>[number];

interface Schema {
  type?: string;
  enum?: unknown[];
  nullable?: boolean;
  anyOf?: Schema[];
  oneOf?: Schema[];
}

const PROBLEM = {
  description: 'A problem (RFC 9457).',
  content: { 'application/problem+json': { schema: { $ref: '#/components/schemas/Problem' } } },
};

const RESUMES: Parameter = { name: 'Last-Event-ID', in: 'header', schema: { type: 'string' } };
const inPath = (name: string): Parameter => ({ name, in: 'path', required: true, schema: { type: 'string' } });
const THREAD_FRAMES =
  'A snapshot, then the frames run, step, progress, cancel-requested, signal, app, delta, native, done, canonical and canonical-complete.';

/** The gateway serves these routes, but one document describes the whole API. */
const STREAMS = {
  '/events': {
    id: 'stream',
    summary: 'Follow the log as Server-Sent Events',
    frames: 'One frame per event: its seq as the id, and its Envelope as the data.',
    query: streamQuery,
    parameter: RESUMES,
  },
  '/events/threads/{thread_id}': {
    id: 'thread',
    summary: 'Follow a thread',
    frames: THREAD_FRAMES,
    query: threadQuery,
    parameter: inPath('thread_id'),
  },
  '/events/runs/{id}': {
    id: 'run',
    summary: 'Follow one run',
    frames: THREAD_FRAMES,
    query: threadQuery,
    parameter: inPath('id'),
  },
  '/events/control': {
    id: 'control',
    summary: 'Follow the cancels and signals of the runs that this key started',
    frames: 'As for /events. It needs the scope write, and not read.',
    query: streamQuery,
    parameter: RESUMES,
  },
  '/events/changes': {
    id: 'changes',
    summary: 'Follow hints of what to fetch again',
    frames: 'Frames named change, with a resource and a resource_id.',
    query: streamQuery,
    parameter: RESUMES,
  },
};

/** Bodies that work as they are. One made up from a schema would fill every optional field, and be refused. */
const EXAMPLES = {
  '/v1/runs': { status: 'success', name: 'send_receipt', duration_ms: 120, labels: { order: '1042' } },
  '/v1/events': { name: 'order.shipped', data: { order: 1042 } },
  '/v1/keys': { name: 'backend', role: 'member' },
  '/v1/tokens': { subject: 'partner-acme', ttl_seconds: 900 },
  '/v1/workspaces': { id: 'shop' },
  '/v1/runs/{id}/steps': { index: 0, name: 'lookup_order', status: 'success' },
  '/v1/runs/{id}/deltas': { offset: 0, text: 'It ships today.' },
  '/v1/runs/{id}/progress': { done: 3, total: 40, message: 'Resizing images' },
  '/v1/runs/{id}/wait': { seconds: 3600 },
  '/v1/runs/{id}/take': { started_at: '2026-01-05T09:00:00Z' },
  '/v1/runs/{id}/cancel': { reason: 'Started by mistake' },
  '/v1/runs/{id}/signals': { name: 'approval', data: { approved: true } },
  '/v1/runs/{id}/finish': { status: 'success' },
};

function addExamples({ paths }: OpenAPIObject): void {
  for (const [path, example] of Object.entries(EXAMPLES)) {
    const body = paths[path]?.post?.requestBody;
    if (body && 'content' in body) body.content['application/json'] = { ...body.content['application/json'], example };
  }
}

function streamOperation({ id, summary, frames, query, parameter }: (typeof STREAMS)[keyof typeof STREAMS]): Operation {
  const { properties = {} } = z.toJSONSchema(query, { io: 'input', target: 'openapi-3.0' });
  const inQuery = Object.entries(properties).map(([name, schema]) => ({ name, in: 'query', schema }) as Parameter);
  return {
    operationId: `Events_${id}`,
    tags: ['Events'],
    summary,
    security: [{ api_key: [] }, { bearer: [] }],
    parameters: [...inQuery, parameter],
    responses: { 200: { description: frames, content: { 'text/event-stream': { schema: { type: 'string' } } } } },
  };
}

/**
 * In OpenAPI 3.0, `nullable` counts only beside a `type`, and does not widen an `enum`. So a union hands it to one of
 * its alternatives, and an enum lists null.
 */
function repairNullables(node: unknown): void {
  if (typeof node !== 'object' || node === null) return;
  const schema = node as Schema;
  const typed = (schema.anyOf ?? schema.oneOf)?.find((alternative) => alternative.type && !alternative.enum);
  if (schema.nullable === true && !schema.type && typed) {
    delete schema.nullable;
    typed.nullable = true;
  }
  if (schema.nullable === true && schema.enum?.includes(null) === false) schema.enum = [...schema.enum, null];
  Object.values(node).forEach(repairNullables);
}

async function createDocument(app: INestApplication): Promise<OpenAPIObject> {
  const { DocumentBuilder, SwaggerModule } = await loadSwagger();
  const base = new DocumentBuilder()
    .setTitle('Runfeed')
    .setDescription('Every run, live, to whoever may see it.')
    .setVersion('1')
    .addServer('/', 'The deployment that serves this document.')
    .addApiKey({ type: 'apiKey', in: 'header', name: 'X-API-Key' }, 'api_key')
    .addSecurity('bearer', { type: 'http', scheme: 'bearer' })
    .build();
  const document = SwaggerModule.createDocument(app, base, {
    operationIdFactory: (controller, method) => `${controller.replace(/Controller$/, '')}_${method}`,
  });
  for (const [path, stream] of Object.entries(STREAMS)) document.paths[path] = { get: streamOperation(stream) };
  // Swagger cannot give a schema's response a media type of its own. A route that describes its own errors keeps them.
  for (const operation of Object.values(document.paths).flatMap((path) => Object.values(path) as Operation[])) {
    if (operation.responses['4XX']) continue;
    operation.responses['4XX'] = PROBLEM;
    operation.responses.default = PROBLEM;
  }
  repairNullables(document);
  addExamples(document);
  return document;
}

/** The document is made at the first request for it, from the schemas that validate the routes. */
export function serveOpenApi(app: INestApplication): void {
  let document: Promise<OpenAPIObject> | undefined;
  const adapter = app.getHttpAdapter();
  adapter.get('/openapi.json', () => (document ??= createDocument(app)));
}
