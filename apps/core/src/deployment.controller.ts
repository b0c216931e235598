import { Controller, Inject } from '@nestjs/common';
import { Serves, type Called } from '#access';
import { WorkspaceLimits } from '#log';
import { scopeOf, SYSTEM_WORKSPACE, type DeploymentInfo } from '#protocol';
import { SETTINGS, type Settings } from '#runtime';

@Controller()
export class DeploymentController {
  constructor(
    private readonly limits: WorkspaceLimits,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  @Serves('deployment', 'get')
  get({ by, query }: Called<'deployment', 'get'>): DeploymentInfo {
    const own = this.limits.of(scopeOf(by, query.workspace) ?? SYSTEM_WORKSPACE);
    return {
      run_retention_seconds: own.run_retention_seconds ?? this.settings.RUNFEED_RUN_RETENTION_SECONDS,
      event_retention_seconds: own.event_retention_seconds ?? this.settings.RUNFEED_EVENT_RETENTION_SECONDS,
      trace_url: this.settings.RUNFEED_TRACE_URL ?? null,
    };
  }
}
