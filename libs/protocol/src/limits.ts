const KiB = 1024;
const MiB = 1024 * KiB;

/** The limits of the wire contract. Those that an operator may change are settings instead. */
export const LIMITS = {
  eventBytes: 64 * KiB,
  bodyBytes: 8 * MiB,
  /** The JSON values of one request, not counting those inside `data` and `frame`. An object counts as five. */
  bodyValues: 200_000,
  headerBytes: 16 * KiB,
  pageBytes: 16 * MiB,
  batchItems: 1000,
  spansPerExport: 50_000,
  pageItems: 1000,
  nestingLevels: 64,
  nameCharacters: 200,
  subjectsPerEvent: 16,
  subjectsPerErasure: 100,
  measuresPerRun: 16,
  /** Microsoft Entra lists this many. */
  groupsPerToken: 200,
  issuersPerWorkspace: 20,
  valuesPerFilter: 100,
  labelFilters: 16,
  statsBuckets: 1500,
  statsSums: 20,
  /** The groups times the buckets of a question that asks for trends. */
  trendCounts: 50_000,
  /** The JSON size of all the filters of a token or a webhook. */
  filterBytes: 32 * KiB,
  idempotencySeconds: 86_400,
  stepsPerRun: 10_000,
  signalsPerRun: 1000,
  waitSeconds: 34_560_000,
  keysPerWait: 100,
  /** A progress message, or the reason for a cancel. */
  messageCharacters: 1000,
  frameBytes: MiB,
  framesPerRun: 200_000,
  /** This applies separately to a run's native frames and to its steps. */
  runBytes: 32 * MiB,
  textChannels: 16,
  /** The size of a run's deltas in Redis, where each has about 20 bytes of overhead. */
  textBytes: 8 * MiB,
  queuedFrames: 20_000,
  webhooksPerWorkspace: 2000,
  /** This limits members only. An admin may create webhooks up to the workspace's limit. */
  webhooksPerMember: 20,
  webhookHeaders: 20,
  consumersPerWorkspace: 200,
  consumersPerMember: 20,
  /** With this many, a failing event is no longer passed over. */
  deadLettersPerCursor: 1000,
  deadLettersPerWorkspace: 10_000,
  alertsPerWorkspace: 100,
  alertWindowSeconds: 90 * 86_400,
  groupsPerAlert: 10_000,
  /** So many groups of an alert fire by themselves. More fire together. */
  firingGroups: 10,
  /** An alert counts a run that arrives up to this long after its end. */
  lateRunSeconds: 86_400,
  queriesPerWorkspace: 1000,
  exportsPerWorkspace: 100,
  /** How many runs of one export may be waiting or in progress. */
  runsPerExport: 3,
} as const;
