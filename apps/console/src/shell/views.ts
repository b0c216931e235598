import type { ComponentType } from 'react';
import type { Me } from '#client';
import type { KeyScope } from '#protocol';
import { IssuersView } from '../access/issuers-view.js';
import { KeysView } from '../access/keys-view.js';
import { StreamsView } from '../access/streams-view.js';
import { AlertsView } from '../alerts/alerts-view.js';
import { BackgroundTasksView } from '../background-tasks.js';
import { ConsumersView } from '../consumers/consumers-view.js';
import { ExportsView } from '../exports/exports-view.js';
import { ThreadView } from '../long-runs/thread-view.js';
import { ReferenceView } from '../reference/reference-view.js';
import { RunsView } from '../runs/runs-view.js';
import { QueriesView } from '../saved-queries/queries-view.js';
import { WebhooksView } from '../webhooks/webhooks-view.js';
import { WorkspacesView } from '../workspaces/workspaces-view.js';
import type { Session } from './session.js';

export interface View {
  name: string;
  title: string;
  page: ComponentType<Session & { view: string }>;
  scopes: KeyScope[];
  /** The roles that are offered this view. By default, all are. */
  roles?: Me['role'][];
}

const ADMINS: Me['role'][] = ['admin', 'operator'];

/** The views that work with a token, and so in a preview. */
const READING: View[] = [
  { name: 'ops', title: 'Ops', page: RunsView, scopes: ['read'] },
  { name: 'mine', title: 'My runs', page: RunsView, scopes: ['read'] },
  { name: 'failures', title: 'Failures', page: RunsView, scopes: ['read'] },
  { name: 'thread', title: 'Threads', page: ThreadView, scopes: ['read'] },
];

const REFERENCE: View = { name: 'api', title: 'API', page: ReferenceView, scopes: [] };

/** Every view, in the order of the menu. Its name is its value of the URL's `view` parameter. */
const VIEWS: View[] = [
  ...READING,
  { name: 'alerts', title: 'Alerts', page: AlertsView, scopes: ['read', 'manage'], roles: ADMINS },
  { name: 'queries', title: 'Queries', page: QueriesView, scopes: ['read'] },
  { name: 'exports', title: 'Exports', page: ExportsView, scopes: ['read', 'manage'], roles: ADMINS },
  { name: 'jobs', title: 'Background tasks', page: BackgroundTasksView, scopes: ['manage'], roles: ADMINS },
  { name: 'keys', title: 'Keys', page: KeysView, scopes: ['manage'], roles: ADMINS },
  { name: 'issuers', title: 'Issuers', page: IssuersView, scopes: ['manage'], roles: ADMINS },
  { name: 'streams', title: 'Streams', page: StreamsView, scopes: ['manage'], roles: ADMINS },
  { name: 'webhooks', title: 'Webhooks', page: WebhooksView, scopes: ['read', 'manage'] },
  { name: 'consumers', title: 'Consumers', page: ConsumersView, scopes: ['read'] },
  { name: 'workspaces', title: 'Workspaces', page: WorkspacesView, scopes: ['manage'], roles: ['operator'] },
  REFERENCE,
];

/** Gives the views of a role, whatever the scopes, with the one that it starts on first. */
export function viewsOf({ role }: Me, { isPreview, hasToken }: { isPreview: boolean; hasToken: boolean }): View[] {
  if (isPreview) return READING;
  const views = hasToken ? [...READING, REFERENCE] : VIEWS.filter(({ roles }) => roles?.includes(role) ?? true);
  return role === 'member' ? views.toSorted((a, b) => Number(b.name === 'mine') - Number(a.name === 'mine')) : views;
}
