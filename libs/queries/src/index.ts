export { Catalog, type Permit } from './catalog.js';
export * from './destinations.js';
export { Cancelled, QueryFailed } from './failures.js';
export type { FormatName } from './formats/formats.js';
export { bindArguments, checkDefaults, paramsSchema } from './params.js';
export { QueriesModule } from './queries.module.js';
export { QueryRunner, runRecord, type Door, type Result } from './runner.js';
export { nextTick } from './schedule.js';
export { SourceChecks } from './sources/source-checks.js';
