import type { INestApplication } from '@nestjs/common';
import { DocumentBuilder, SwaggerModule, type OpenAPIObject } from '@nestjs/swagger';
import { z } from 'zod';
import { streamQuery } from '#protocol';

type Operation = NonNullable<OpenAPIObject['paths'][string]['get']>;
type Parameter = NonNullable<Operation['parameters']>[number];

/** The gateway serves this route, but one document describes the whole API. */
function streamOperation(): Operation {
  const { properties = {} } = z.toJSONSchema(streamQuery, { io: 'input', target: 'openapi-3.0' });
  const inQuery = Object.entries(properties).map(([name, schema]) => ({ name, in: 'query', schema }) as Parameter);
  return {
    operationId: 'Events_stream',
    tags: ['Events'],
    summary: 'Follow the log as Server-Sent Events',
    security: [{ api_key: [] }, { bearer: [] }],
    parameters: [...inQuery, { name: 'Last-Event-ID', in: 'header', schema: { type: 'string' } }],
    responses: {
      200: {
        description: 'One frame per event: its seq as the id, and its Envelope as the data.',
        content: { 'text/event-stream': { schema: { type: 'string' } } },
      },
      default: {
        description: 'A problem (RFC 9457).',
        content: { 'application/problem+json': { schema: { $ref: '#/components/schemas/Problem' } } },
      },
    },
  };
}

function createDocument(app: INestApplication): OpenAPIObject {
  const base = new DocumentBuilder()
    .setTitle('Runfeed')
    .setDescription('Every run, live, to whoever may see it.')
    .setVersion('1')
    .addApiKey({ type: 'apiKey', in: 'header', name: 'X-API-Key' }, 'api_key')
    .addSecurity('bearer', { type: 'http', scheme: 'bearer' })
    .build();
  const document = SwaggerModule.createDocument(app, base, {
    operationIdFactory: (controller, method) => `${controller.replace(/Controller$/, '')}_${method}`,
  });
  const stream = streamOperation();
  // Swagger cannot give one response a media type of its own.
  for (const operation of Object.values(document.paths).flatMap((path) => Object.values(path) as Operation[])) {
    operation.responses.default = stream.responses.default;
  }
  document.paths['/events'] = { get: stream };
  return document;
}

/** The document is made at the first request for it, from the schemas that validate the routes. */
export function serveOpenApi(app: INestApplication): void {
  let document: OpenAPIObject | undefined;
  const adapter = app.getHttpAdapter();
  adapter.get('/openapi.json', (_request, reply) => {
    adapter.reply(reply, (document ??= createDocument(app)));
  });
}
