import { Body, Controller, Delete, Get, Inject, Param, Post, Put } from '@nestjs/common';
import { Needs, Workspace, readPrincipal, Requires, Workspaces, type Scope } from '#access';
import { HeadLocks } from '#log';
import { Database } from '#postgres';
import {
  destinationsInput,
  destinationsReply,
  exportInput,
  exportReply,
  exportRunReply,
  exportsReply,
  invalid,
  LIMITS,
  listQuery,
  Problem,
  workspaceNotFound,
} from '#protocol';
import type { Destinations, Export, ExportInput, ExportList, ExportRun, ListQuery } from '#protocol';
import { Answers, SETTINGS, type Settings } from '#runtime';
import { bindArguments, Catalog, findNamed, pageByName } from '#saved-queries';
import { Clearance } from './clearance.js';
import { checkDestination, isInS3, readDestinations, setDestinations } from './destinations.js';
import { deleteExport, readExports, requestExportRun, saveExport, type ExportRow } from './export-store.js';
import { nextTick } from './ticks.js';

async function present(row: ExportRow, clearance: Clearance): Promise<Export> {
  const times = { next_run_at: row.next_run_at.toISOString(), created_at: row.created_at.toISOString() };
  return { ...row, ...times, cannot_run: await clearance.obstacle(row) };
}

@Controller('v1')
@Requires('admin')
export class ExportsController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly workspaces: Workspaces,
    private readonly catalog: Catalog,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  /** Each run repeats these checks, because keys, policies and destinations can change. */
  @Post('exports')
  @Needs('manage', 'read')
  @Answers(201, 'Schedule an export, or replace the one of this name', exportReply)
  async save(
    @Workspace() { by, workspaceId }: Scope,
    @Body({ schema: exportInput }) input: ExportInput,
  ): Promise<Export> {
    const { name, query, version = null, format, destination } = input;
    // Without its key an export is unmasked, so only `null` takes the key away.
    const key_name = input.key_name === undefined ? await this.storedKeyOf(workspaceId, name) : input.key_name;
    const [cron, timezone, params] = [input.cron.trim(), input.timezone ?? 'UTC', input.params ?? {}];
    const next_run_at = nextTick(cron, timezone, new Date());
    const bom = input.bom ?? false;
    if (bom && format !== 'csv') throw invalid({ field: 'bom', detail: 'Only the format csv can have it.' });

    const principal =
      key_name === null ? by : await readPrincipal(this.database.for(workspaceId), workspaceId, key_name);
    if (!principal) throw invalid({ field: 'key_name', detail: 'This workspace has no such key in use.' });
    bindArguments(
      (await this.catalog.permit(principal, workspaceId, query, version ?? undefined)).query.params,
      params,
    );
    checkDestination(destination, await readDestinations(this.database.for(workspaceId), workspaceId));
    if (!isInS3(destination) && !this.settings.RUNFEED_EXPORT_DIR) {
      throw invalid({ field: 'destination', detail: 'Use s3://, or have an operator set RUNFEED_EXPORT_DIR.' });
    }

    const definition = { query, version, params, key_name, cron, timezone, format, bom, destination, next_run_at };
    const saved = await saveExport(this.headLocks.for(workspaceId), { by, workspaceId, name }, definition);
    if (saved) return present(saved, this.clearanceIn(workspaceId));
    throw new Problem('invalid_state', `A workspace may have ${LIMITS.exportsPerWorkspace} exports. Delete one first.`);
  }

  @Get('exports')
  @Answers(200, 'List exports', exportsReply)
  async list(@Workspace(listQuery) scope: Scope<ListQuery>): Promise<ExportList> {
    await this.workspaces.get(scope.workspaceId);
    const page = await pageByName(scope, (window) => readExports(this.database.readerFor(scope.workspaceId), window));
    const clearance = this.clearanceIn(scope.workspaceId);
    // They are checked in turn, so that a long list takes only one of the workspace's connections.
    const exports: Export[] = [];
    for (const row of page.items) exports.push(await present(row, clearance));
    return { exports, next_cursor: page.next_cursor };
  }

  @Get('exports/:name')
  @Answers(200, 'Get one export', exportReply)
  async get(@Workspace() scope: Scope, @Param('name') name: string): Promise<Export> {
    return present(await this.find(scope, name), this.clearanceIn(scope.workspaceId));
  }

  @Delete('exports/:name')
  @Answers(204, 'Delete an export, but not its files')
  async delete(@Workspace() scope: Scope, @Param('name') name: string): Promise<void> {
    await this.find(scope, name);
    await deleteExport(this.headLocks.for(scope.workspaceId), { ...scope, name });
  }

  @Post('exports/:name/run')
  @Needs('manage', 'read')
  @Answers(202, 'Run an export now', exportRunReply)
  async run(@Workspace() scope: Scope, @Param('name') name: string): Promise<ExportRun> {
    await this.find(scope, name);
    const run_id = await requestExportRun(this.headLocks.for(scope.workspaceId), { ...scope, name });
    if (run_id) return { run_id };
    throw new Problem('rate_limited', `${LIMITS.runsPerExport} runs of this export are not done yet. Wait for them.`);
  }

  @Get('destinations')
  @Answers(200, 'List the folders to which this workspace may export', destinationsReply)
  async destinations(@Workspace() { workspaceId }: Scope): Promise<Destinations> {
    await this.workspaces.get(workspaceId);
    return { destinations: await readDestinations(this.database.for(workspaceId), workspaceId) };
  }

  @Put('destinations')
  @Requires('operator')
  @Answers(200, 'Set the folders to which a workspace may export', destinationsReply)
  async allow(
    @Workspace() { by, workspaceId }: Scope,
    @Body({ schema: destinationsInput }) { destinations }: Destinations,
  ): Promise<Destinations> {
    if (await setDestinations(this.headLocks.for(workspaceId), by, workspaceId, destinations)) return { destinations };
    throw workspaceNotFound();
  }

  private async storedKeyOf(workspaceId: string, name: string): Promise<string | null> {
    const [stored] = await readExports(this.database.for(workspaceId), { workspaceId, name, limit: 1 });
    return stored?.key_name ?? null;
  }

  private clearanceIn(workspaceId: string): Clearance {
    return new Clearance(this.database.for(workspaceId), this.catalog);
  }

  private find(scope: Scope, name: string): Promise<ExportRow> {
    return findNamed('export', { ...scope, name }, (window) =>
      readExports(this.database.for(scope.workspaceId), window),
    );
  }
}
