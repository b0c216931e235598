export const AUDIT_TYPES = [
  'workspace.created',
  'workspace.limits_set',
  'workspace.deleted',
  'workspace.purged',
  'subject.erased',
  'event.erased',
  'key.created',
  'key.rotated',
  'key.revoked',
  'tokens.revoked',
] as const;
export type AuditType = (typeof AUDIT_TYPES)[number];

export const FINAL_STATUSES = ['success', 'error', 'cancelled'] as const;
export const RUN_STATUSES = [...FINAL_STATUSES, 'running'] as const;
export type RunStatus = (typeof RUN_STATUSES)[number];
