import { Option, type Command } from 'commander';
import { RESOURCES, type Alert } from '#protocol';
import { seconds, spellSeconds } from '../shared/options.js';
import { UsageError } from '../shared/session.js';
import { Commands } from './commands.js';
import { flagOf } from './flags.js';

const readable = (alert: Alert) => ({
  ...alert,
  fires: `${alert.metric} ${alert.above === null ? `below ${alert.below}` : `above ${alert.above}`}`,
  window: spellSeconds(alert.window_seconds),
  value: alert.value && Number(alert.value.toFixed(3)),
});

export function addAlerts(program: Command): void {
  const alerts = new Commands(program, 'alerts');
  alerts.add('save', {
    name: 'set',
    flags: {
      below: flagOf('below', RESOURCES.alerts.input.shape.below).conflicts('above'),
      window_seconds: new Option('--window <length>', 'how far back it looks, as in 90s, 15m, 25h or 7d')
        .argParser(seconds)
        .makeOptionMandatory(),
    },
    body(body) {
      if (body.above === undefined && body.below === undefined)
        throw new UsageError('Say when it fires, with --above or --below.');
      return body;
    },
  });
  alerts.add('list', { readable });
  alerts.add('get');
  alerts.add('delete');
}
