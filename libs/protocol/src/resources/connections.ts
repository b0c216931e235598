import { z } from 'zod';
import { shortName } from '../fields.js';
import { instant } from '../log/field-schemas.js';
import { checkReply, etag, resource } from './description.js';

export const connectionUrl = z
  .string()
  .max(4000, 'Longer than 4000 characters.')
  .regex(/^postgres(ql)?:\/\/\S+$/, 'Must be a URL that starts with postgres://.')
  .describe('It is encrypted, and never shown again.');

const connectionChange = z.strictObject({
  url: connectionUrl,
  allow_superuser: z.boolean().nullish().describe("Accepts a role that can reach the server's files or programs."),
});
const connectionInput = z.strictObject({ name: shortName, ...connectionChange.shape });

const connectionReply = z
  .object({
    name: z.string(),
    workspace_id: z.string(),
    superuser: z.boolean().describe("If so, the workspace's admins can read that server's files, and more."),
    created_at: instant,
    etag,
  })
  .meta({ id: 'Connection' });

export const connections = resource(
  {
    name: 'connections',
    noun: 'connection',
    about: 'Register the databases that saved queries read',
    role: 'operator',
    id: shortName,
    input: connectionChange,
    item: connectionReply,
    columns: ['name', 'superuser', 'created_at'],
  },
  (standard) => ({
    list: { ...standard.list, summary: 'List the connections, without their URLs', role: 'admin' },
    get: { ...standard.get, role: 'admin' },
    create: {
      method: 'POST',
      path: '/v1/connections',
      summary: 'Register a PostgreSQL database that a workspace may query',
      body: connectionInput,
      reply: connectionReply,
      status: 201,
      audit: 'connection.created',
    },
    change: {
      method: 'PUT',
      path: '/v1/connections/:name',
      summary: 'Give a connection a new URL',
      body: connectionChange,
      reply: connectionReply,
      audit: 'connection.changed',
    },
    delete: { ...standard.delete, summary: 'Delete a connection that no query uses' },
    check: {
      method: 'POST',
      path: '/v1/connections/check',
      summary: "Compare a connection's URL, and try it if it is another",
      body: connectionInput,
      reply: checkReply,
      result: 'Nothing is saved.',
    },
  }),
);

export type ConnectionChange = z.output<typeof connectionChange>;
export type Connection = z.output<typeof connectionReply>;
