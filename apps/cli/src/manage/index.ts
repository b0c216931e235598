import type { Command } from 'commander';
import { RESOURCES } from '#protocol';
import { addAlerts } from './alerts.js';
import { Commands } from './commands.js';
import { addConnections } from './connections.js';
import { addConsumers } from './consumers.js';
import { addDestinations, addExports } from './exports.js';
import { addIssuers } from './issuers.js';
import { addKeys, addTokens } from './keys.js';
import { addQueries } from './queries.js';
import { addSetAside } from './set-aside.js';
import { addSubjects } from './subjects.js';
import { addWebhooks } from './webhooks.js';
import { addStreams, addWorkspaces } from './workspaces.js';

type Name = keyof typeof RESOURCES;

/** The resources whose commands differ from their calls. Any other gets a command for each call. */
const OWN: Partial<Record<Name, (program: Command, name: Name) => void>> = {
  workspaces: addWorkspaces,
  // These are among the commands of workspaces.
  limits: () => {},
  keys: addKeys,
  issuers: addIssuers,
  connections: addConnections,
  queries: addQueries,
  destinations: addDestinations,
  exports: addExports,
  webhooks: addWebhooks,
  consumers: addConsumers,
  alerts: addAlerts,
};

function addEveryCall(program: Command, name: Name): void {
  const commands = new Commands(program, name);
  for (const call of Object.keys(RESOURCES[name].calls)) commands.add(call as never);
}

export function addManagement(program: Command): void {
  for (const name of Object.keys(RESOURCES) as Name[]) (OWN[name] ?? addEveryCall)(program, name);
  for (const add of [addTokens, addStreams, addSetAside, addSubjects]) add(program);
}
