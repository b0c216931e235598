import { z } from 'zod';
import { count } from './fields.js';
import { instant } from './log/field-schemas.js';

export const setAsideRow = z
  .object({
    id: count,
    kind: z.enum(['event', 'run']),
    reason: z.string().describe('Why it could not be appended.'),
    staged_at: instant,
    set_aside_at: instant,
    bytes: count.describe('Of the whole body.'),
    body: z.string().describe('The first 65,536 characters of the JSON text that was staged.'),
  })
  .meta({ id: 'SetAsideRow' });

export type SetAsideRow = z.output<typeof setAsideRow>;
