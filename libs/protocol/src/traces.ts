// The replies of `POST /v1/traces`, as OTLP spells them in JSON.
import { z } from 'zod';

export const tracesReply = z.object({
  partialSuccess: z
    .object({
      rejectedSpans: z.string().describe('How many spans were rejected, in decimal. With "0", all were accepted.'),
      errorMessage: z.string().describe('Why they were rejected, and what was cut or left out of the others.'),
    })
    .optional(),
});

export const tracesStatus = z.object({ message: z.string() });

export type TracesReply = z.output<typeof tracesReply>;
