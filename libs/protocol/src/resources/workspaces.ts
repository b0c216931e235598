import { z } from 'zod';
import { count, workspaceId } from '../fields.js';
import { jobReply } from '../jobs.js';
import { instant } from '../log/field-schemas.js';
import { etag, resource } from './description.js';
import { limitsReply } from './limits.js';

const workspaceReply = z.object({ id: z.string(), created_at: instant, etag }).meta({ id: 'Workspace' });

const usageReply = z.object({
  workspace_id: z.string(),
  events_written: count.describe('Since the workspace was created. It only grows.'),
  bytes_written: count.describe('Of their envelopes.'),
  events_kept: count,
  writes_dropped: count.describe('Writes that clients have reported as given up. It only grows.'),
  open_streams: count.describe('Over all gateways, as of a moment ago.'),
  keys: count.describe('Those that are not revoked.'),
  limits: limitsReply,
});

const one = { path: '/v1/workspaces/:id', isGlobal: true } as const;

export const workspaces = resource(
  {
    name: 'workspaces',
    noun: 'workspace',
    about: 'List, create, limit and delete workspaces',
    role: 'operator',
    id: workspaceId,
    input: z.strictObject({}),
    item: workspaceReply,
    columns: ['id', 'created_at'],
  },
  (standard) => ({
    list: { ...standard.list, isGlobal: true },
    get: { ...standard.get, ...one },
    create: {
      method: 'POST',
      path: '/v1/workspaces',
      isGlobal: true,
      summary: 'Create a workspace',
      body: z.strictObject({ id: workspaceId }),
      reply: workspaceReply,
      status: 201,
      audit: 'workspace.created',
    },
    ensure: {
      ...one,
      method: 'PUT',
      summary: 'Create a workspace, unless it exists',
      params: { id: workspaceId },
      reply: workspaceReply,
      statusIfNew: 201,
      audit: 'workspace.created',
    },
    delete: {
      ...standard.delete,
      ...one,
      summary: 'Delete a workspace with all its events, runs and keys, for good',
      reply: jobReply,
      result: 'It is closed; this job purges it.',
      status: 202,
    },
    usage: {
      method: 'GET',
      path: '/v1/usage',
      summary: "Get a workspace's usage and limits",
      role: 'admin',
      reply: usageReply,
    },
  }),
);

export type WorkspaceReply = z.output<typeof workspaceReply>;
export type WorkspaceList = z.output<typeof workspaces.calls.list.reply>;
export type Usage = z.output<typeof usageReply>;
