import { Controller, Get, Query } from '@nestjs/common';
import { Caller } from '#access';
import { statsQuery, statsReply, type Principal, type StatsQuery } from '#protocol';
import { Answers, CloseSignal, JsonText } from '#runtime';
import { Statistics } from './statistics.js';

@Controller('v1/stats')
export class StatsController {
  constructor(private readonly statistics: Statistics) {}

  @Get()
  @JsonText()
  @Answers(200, 'Count finished runs, by group and by time', statsReply, 'Counts, percentiles and sums.')
  read(
    @Caller() principal: Principal,
    @Query({ schema: statsQuery }) query: StatsQuery,
    @CloseSignal() signal: AbortSignal,
  ): Promise<string> {
    return this.statistics.read(principal, query, signal);
  }
}
