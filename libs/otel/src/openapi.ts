import { z } from 'zod';
import { tracesReply, tracesStatus } from '#protocol';
import { Documented } from '#runtime';

const EXAMPLE = {
  resourceSpans: [
    {
      resource: { attributes: [{ key: 'service.name', value: { stringValue: 'shop' } }] },
      scopeSpans: [
        { spans: [{ traceId: '7d1f0c52a9e34b68b0c4e5f6a7b8c9d0', spanId: '3c9a1e5b7d2f4068', name: 'send_receipt' }] },
      ],
    },
  ],
};

const BINARY = { 'application/x-protobuf': { schema: { type: 'string', format: 'binary' } } };

const inBothEncodings = (schema: z.ZodType) => ({
  'application/json': { schema: z.toJSONSchema(schema, { target: 'openapi-3.0' }) as object },
  ...BINARY,
});

/** Describes the route in `/openapi.json`. Its bodies and errors are OTLP's, so it cannot use `Answers`. */
export const DocumentedExport = (): MethodDecorator =>
  Documented(({ ApiOperation, ApiResponse, ApiSecurity }) => {
    const failure = { description: 'A google.rpc.Status.', content: inBothEncodings(tracesStatus) };
    return [
      ApiOperation({
        summary: 'Record runs from OpenTelemetry spans (OTLP/HTTP)',
        requestBody: {
          description: "OTLP's ExportTraceServiceRequest.",
          content: { 'application/json': { schema: { type: 'object' }, example: EXAMPLE }, ...BINARY },
        },
      }),
      ApiSecurity('api_key'),
      ApiSecurity('bearer'),
      ApiResponse({ status: 200, description: 'The runs are committed.', content: inBothEncodings(tracesReply) }),
      ApiResponse({ status: '4XX', ...failure }),
      ApiResponse({ status: 'default', ...failure }),
    ];
  });
