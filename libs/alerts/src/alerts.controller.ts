import { isDeepStrictEqual } from 'node:util';
import { Inject } from '@nestjs/common';
import { Manages, TableController, type Effects, type GuardedEdit, type Invocation, type Saving } from '#access';
import { History } from '#history';
import { WorkspaceLimits } from '#log';
import { lease } from '#postgres';
import {
  checkEventTypes,
  invalid,
  Problem,
  type Alert,
  type AlertChange,
  type AlertInput,
  type Principal,
} from '#protocol';
import { closeSignalOf, SETTINGS, type Settings } from '#runtime';
import { AlertEntity, changeDraft } from './alert-store.js';
import { consoleLink } from './console-link.js';
import { reachingBackTo } from './late-runs.js';
import { isTooBroad, RuleRuns, TOO_BROAD } from './measure.js';
import { firesOnAbsence, ruleOf, type Rule } from './rule.js';

const now = (): string => 'now()';

/** A changed alert forgets what it has found, and an evaluation that is under way saves nothing. */
const START_OVER = {
  firing: false,
  clear_since: null,
  value: null,
  note: null,
  evaluated_at: null,
  too_broad: false,
  late: [],
  ...lease.released,
};

@Manages('alerts')
export class AlertsController extends TableController<AlertEntity, Alert, AlertInput> {
  protected readonly entity = AlertEntity;

  constructor(
    private readonly history: History,
    private readonly limits: WorkspaceLimits,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {
    super();
  }

  protected override async saving(
    { by, workspaceId }: GuardedEdit,
    { body, reply }: Invocation<AlertInput>,
    current?: AlertEntity,
  ): Promise<Saving<AlertEntity> | undefined> {
    const rule = ruleOf(body);
    if (isDeepStrictEqual(current?.rule, rule)) return undefined;
    checkEventTypes(rule.filter, current?.rule.filter);
    await this.requireAnswerable(workspaceId, rule, closeSignalOf(reply));
    const columns = { rule, seen_seq: () => '(select seq from head)' };
    if (!current) return { columns, data: rule };
    // An alert that has been watching for the same runs need not wait another window.
    const keepsWatch = firesOnAbsence(current.rule) && isDeepStrictEqual(current.rule.filter, rule.filter);
    const times = { watched_since: keepsWatch ? undefined : now, changed_at: current.firing ? now : undefined };
    return { columns: { ...columns, ...START_OVER, ...times }, data: rule, ...this.resolving(by, current, 'changed') };
  }

  protected override deleting({ by }: GuardedEdit, current: AlertEntity): Promise<Effects<AlertEntity>> {
    return Promise.resolve(this.resolving(by, current, 'deleted'));
  }

  /** Resolves an alert that fires. A worker may fire or resolve it meanwhile, and then the edit must start over. */
  private resolving(by: Principal, alert: AlertEntity, reason: AlertChange['reason']): Effects<AlertEntity> {
    const author = { by, publicUrl: this.settings.RUNFEED_PUBLIC_URL };
    const precededBy = alert.firing ? [changeDraft('alert.resolved', author, alert, { reason })] : [];
    return { precededBy, asRead: { firing: alert.firing } };
  }

  /** Asks the rule's question once, so that one which the statistics cannot answer is refused now. */
  private async requireAnswerable(workspaceId: string, rule: Rule, signal: AbortSignal): Promise<void> {
    await this.limits.refresh();
    const retention = this.limits.of(workspaceId).run_retention_seconds ?? this.settings.RUNFEED_RUN_RETENTION_SECONDS;
    if (rule.window_seconds > retention)
      throw invalid({ field: 'window_seconds', detail: `Longer than the ${retention} s for which runs are kept.` });
    const window = { since: Date.now() - rule.window_seconds * 1000, until: Date.now() };
    await new RuleRuns(this.history, workspaceId, rule, signal).count(window).catch((error: unknown) => {
      throw isTooBroad(error) ? new Problem('too_broad', TOO_BROAD) : error;
    });
  }

  protected override present(alert: AlertEntity): Alert {
    const { workspace_id, name, rule, firing, value, note, evaluated_at, changed_at, late, etag } = alert;
    const until = evaluated_at?.getTime() ?? 0;
    const window =
      late.length > 0 ? reachingBackTo(late, { since: until - rule.window_seconds * 1000, until }) : undefined;
    return {
      name,
      workspace_id,
      ...ruleOf(rule),
      state: firing ? 'firing' : 'ok',
      value,
      note,
      evaluated_at: evaluated_at?.toISOString() ?? null,
      changed_at: changed_at?.toISOString() ?? null,
      url: consoleLink(this.settings.RUNFEED_PUBLIC_URL, workspace_id, rule, window),
      etag,
    };
  }
}
