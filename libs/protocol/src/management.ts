// Every call of the management API: those of the resources, and those about things that nobody configures.
import type { z } from 'zod';
import { deadLetterCalls } from './deliveries.js';
import { jobReply, jobsQuery } from './jobs.js';
import { callsFor, pageOf, type Call, type Calls } from './resources/description.js';
import { RESOURCES } from './resources/index.js';
import { setAsideRow } from './staging.js';
import { subjectCalls } from './subjects.js';
import { deploymentReply } from './tenancy.js';
import { readerReply, tokensQuery } from './tokens.js';

const ADMIN = { role: 'admin' } as const;

const ofResources = Object.fromEntries(Object.entries(RESOURCES).map(([name, { calls }]) => [name, calls])) as {
  [Name in keyof typeof RESOURCES]: (typeof RESOURCES)[Name]['calls'];
};

const consumerLetters = deadLetterCalls('/v1/consumers/:name');

export const CALLS = {
  ...ofResources,
  webhooks: { ...ofResources.webhooks, ...deadLetterCalls('/v1/webhooks/:id') },
  consumers: {
    ...ofResources.consumers,
    ...consumerLetters,
    deadLetters: { ...consumerLetters.deadLetters, scopes: ['read'] },
  },
  tokens: {
    revoke: {
      method: 'DELETE',
      path: '/v1/tokens',
      summary: "End a subject's tokens so far, and their streams",
      scopes: ['tokens'],
      query: tokensQuery,
      isGlobal: true,
    },
  },
  streams: callsFor(ADMIN, {
    list: {
      ...pageOf('streams', readerReply),
      path: '/v1/streams',
      summary: 'List who is connected, over all gateways',
      result: 'A page, by key and subject, as of 2 s ago.',
    },
  }),
  subjects: subjectCalls,
  jobs: callsFor(ADMIN, {
    list: {
      ...pageOf('jobs', jobReply),
      path: '/v1/jobs',
      summary: 'List background work that is not done, oldest first',
      query: jobsQuery,
    },
    retry: {
      method: 'POST',
      path: '/v1/jobs/:id/retry',
      summary: 'Run a failed job again now',
      reply: jobReply,
      status: 202,
    },
  }),
  setAside: callsFor(ADMIN, {
    list: {
      ...pageOf('rows', setAsideRow),
      path: '/v1/set-aside/rows',
      summary: 'List the staged rows that could not be appended, oldest first',
      scopes: ['manage', 'read'],
    },
    replay: {
      method: 'POST',
      path: '/v1/set-aside/rows/:id/replay',
      summary: 'Stage a row again. If it still cannot be appended, it is set aside again under the same id',
      scopes: ['manage', 'write'],
    },
    discard: { method: 'DELETE', path: '/v1/set-aside/rows/:id', summary: 'Discard a row that was set aside' },
  }),
  deployment: {
    get: {
      method: 'GET',
      path: '/v1/deployment',
      summary: 'Get the settings that a screen needs',
      scopes: [],
      reply: deploymentReply,
      isGlobal: true,
    },
  },
} as const satisfies Record<string, Calls>;

/** The names of a path's parameters, in order. */
export type ParamsOf<Path> = Path extends `${string}:${infer Name}/${infer Rest}`
  ? [Name, ...ParamsOf<Rest>]
  : Path extends `${string}:${infer Name}`
    ? [Name]
    : [];

type Output<Given, Part extends keyof Call, Else> =
  Given extends Record<Part, z.ZodType> ? z.output<Given[Part]> : Else;

export type BodyOf<Given> = Output<Given, 'body', undefined>;
export type QueryOf<Given> = Output<Given, 'query', { workspace?: string }>;
export type ReplyOf<Given> = Output<Given, 'reply', void> &
  (Given extends { hasEtagInHeader: true } ? { etag: string } : unknown);

type ValuesFor<Names> = { [Index in keyof Names]: string | number };

/** What the client needs to know of a call's types. A list gives its items. */
type ShapeOf<Given> = {
  params: ValuesFor<ParamsOf<Given[keyof Given & 'path']>>;
  body: Given extends { body: z.ZodType } ? z.input<Given['body']> : never;
  query: Omit<QueryOf<Given>, 'workspace' | '_' | 'cursor'>;
  reply: Given extends { items: infer Items extends keyof ReplyOf<Given> } ? ReplyOf<Given>[Items] : ReplyOf<Given>;
};

export type CallShapes = {
  [Group in keyof typeof CALLS]: { [Name in keyof (typeof CALLS)[Group]]: ShapeOf<(typeof CALLS)[Group][Name]> };
};
