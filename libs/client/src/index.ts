export { CursorExpiredError, RunfeedError } from './errors.js';
export { Runfeed } from './runfeed.js';
export type { Subscription } from './subscription.js';
export type * from './types.js';
export type {
  Envelope,
  EventInput,
  EventPage,
  FieldError,
  Key,
  KeyList,
  KeyWithSecret,
  Me,
  Role,
  Run,
  RunEnvelope,
  RunInput,
  RunList,
  RunStatus,
  Token,
  Workspace,
  WorkspaceList,
} from '#protocol';
