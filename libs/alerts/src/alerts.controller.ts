import { isDeepStrictEqual } from 'node:util';
import { Body, Controller, Delete, Get, Inject, Param, Put, Res } from '@nestjs/common';
import { ApiResponse } from '@nestjs/swagger';
import type { FastifyReply } from 'fastify';
import { Needs, Requires, Workspace, Workspaces, type Scope } from '#access';
import { History } from '#history';
import { HeadLocks, WorkspaceLimits } from '#log';
import { Database } from '#postgres';
import { alertInput, alertName, alertReply, alertsReply, invalid, LIMITS, listQuery, Problem } from '#protocol';
import type { Alert, AlertInput, AlertList, ListQuery } from '#protocol';
import { Answers, CloseSignal, readPage, SETTINGS, type Settings } from '#runtime';
import { createAlert, deleteAlert, readAlert, readAlerts, replaceAlert } from './alert-store.js';
import type { AlertRow, Author } from './alert-store.js';
import { consoleLink } from './console-link.js';
import { reachingBackTo } from './late-runs.js';
import { isTooBroad, RuleRuns, TOO_BROAD } from './measure.js';
import { ruleOf, type Rule } from './rule.js';

@Controller('v1/alerts')
@Requires('admin')
@Needs('manage', 'read')
export class AlertsController {
  constructor(
    private readonly database: Database,
    private readonly history: History,
    private readonly headLocks: HeadLocks,
    private readonly workspaces: Workspaces,
    private readonly limits: WorkspaceLimits,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  @Put(':name')
  @Answers(
    200,
    'Make or replace an alert',
    alertReply,
    'It was there already. If it fired and differs, it is resolved.',
  )
  @ApiResponse({ status: 201, description: 'It is new.', standardSchema: alertReply })
  async save(
    @Workspace() scope: Scope,
    @Param('name', { schema: alertName }) name: string,
    @Body({ schema: alertInput }) input: AlertInput,
    @Res({ passthrough: true }) reply: FastifyReply,
    @CloseSignal() signal: AbortSignal,
  ): Promise<Alert> {
    const [{ workspaceId }, author, rule] = [scope, this.authorOf(scope), ruleOf(input)];
    const [db, locks] = [this.database.for(workspaceId), this.headLocks.for(workspaceId)];
    // A round fails only if another request or a worker has changed the alert meanwhile.
    for (let round = 0; ; round++) {
      await this.workspaces.get(workspaceId);
      const old = await readAlert(db, workspaceId, name);
      if (old && isDeepStrictEqual(old.rule, rule)) return this.present(old);
      if (!old) await this.requireRoom(workspaceId, name);
      if (round === 0) await this.requireAnswerable(workspaceId, rule, signal);
      const saved = await (old
        ? replaceAlert(locks, author, old, rule)
        : createAlert(locks, author, workspaceId, name, rule));
      if (!saved) continue;
      if (!old) reply.status(201);
      return this.present(saved);
    }
  }

  @Get()
  @Answers(200, 'List alerts', alertsReply)
  async list(@Workspace(listQuery) { workspaceId, query }: Scope<ListQuery>): Promise<AlertList> {
    await this.workspaces.get(workspaceId);
    const { items, next_cursor } = await readPage(query, {
      place: alertName,
      read: (after, limit) => readAlerts(this.database.readerFor(workspaceId), workspaceId, after ?? '', limit),
      placeOf: (row) => row.name,
    });
    return { alerts: items.map((row) => this.present(row)), next_cursor };
  }

  @Get(':name')
  @Answers(200, 'Get one alert, with its state and value', alertReply)
  async get(@Workspace() { workspaceId }: Scope, @Param('name') name: string): Promise<Alert> {
    return this.present(await this.find(workspaceId, name));
  }

  @Delete(':name')
  @Answers(204, 'Delete an alert, and resolve it if it fires')
  async delete(@Workspace() scope: Scope, @Param('name') name: string): Promise<void> {
    const locks = this.headLocks.for(scope.workspaceId);
    while (!(await deleteAlert(locks, this.authorOf(scope), await this.find(scope.workspaceId, name))));
  }

  private async find(workspaceId: string, name: string): Promise<AlertRow> {
    await this.workspaces.get(workspaceId);
    const row =
      alertName.safeParse(name).success && (await readAlert(this.database.for(workspaceId), workspaceId, name));
    if (!row) throw new Problem('not_found', 'There is no such alert.');
    return row;
  }

  private async requireRoom(workspaceId: string, name: string): Promise<void> {
    const sql = 'select from runfeed.alert_rules where workspace_id = $1 and name <> $2';
    if ((await this.database.for(workspaceId).query(sql, [workspaceId, name])).length >= LIMITS.alertsPerWorkspace)
      throw new Problem('invalid_state', `A workspace may have ${LIMITS.alertsPerWorkspace} alerts. Delete one first.`);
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

  private authorOf({ by }: Scope): Author {
    return { by, publicUrl: this.settings.RUNFEED_PUBLIC_URL };
  }

  private present({ workspace_id, name, rule, firing, value, note, evaluated_at, changed_at, late }: AlertRow): Alert {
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
    };
  }
}
