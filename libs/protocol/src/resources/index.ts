import { alerts } from './alerts.js';
import { connections } from './connections.js';
import { consumers } from './consumers.js';
import type { Call } from './description.js';
import { destinations, scheduledExports } from './exports.js';
import { issuers } from './issuers.js';
import { keys } from './keys.js';
import { limits } from './limits.js';
import { queries } from './queries.js';
import { webhooks } from './webhooks.js';
import { workspaces } from './workspaces.js';

/** Everything that is managed. Each comes after those that it refers to, which is the order in which a file is applied. */
export const RESOURCES = {
  workspaces,
  limits,
  keys,
  issuers,
  connections,
  queries,
  destinations,
  exports: scheduledExports,
  webhooks,
  consumers,
  alerts,
};

type Resources = typeof RESOURCES;
type AnyCall = { [Name in keyof Resources]: Resources[Name]['calls'][keyof Resources[Name]['calls']] }[keyof Resources];

const calls = Object.values(RESOURCES).flatMap((resource) => Object.values<Call>(resource.calls));

export const RESOURCE_AUDIT_TYPES = [...new Set(calls.flatMap(({ audit }) => audit ?? []))] as Extract<
  AnyCall,
  { audit: string }
>['audit'][];
