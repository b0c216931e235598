import { Controller, Get, type OnModuleDestroy } from '@nestjs/common';
import { Problem } from '#protocol';
import { Public, Undocumented } from './route.js';

/**
 * Neither probe asks PostgreSQL or Redis. Their outage affects every pod, and restarting all pods or marking them
 * unready would only cut the SSE streams that are waiting it out.
 */
@Public()
@Undocumented()
@Controller()
export class HealthController implements OnModuleDestroy {
  private draining = false;

  @Get('healthz')
  alive(): object {
    return { status: 'ok' };
  }

  @Get('readyz')
  ready(): object {
    if (this.draining) throw new Problem('unavailable', 'This process is shutting down. Use another.');
    return { status: 'ok' };
  }

  onModuleDestroy(): void {
    this.draining = true;
  }
}
