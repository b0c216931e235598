import type { Alert, AlertMetric } from '#protocol';
import { readDuration, spellDuration } from '#protocol/lengths';
import { formatCount, formatDuration, formatShare } from '../shared/format.js';
import { readCount, readPercent, spellPercent } from './quantities.js';

interface Metric {
  title: string;
  /** Ends the sentence "The threshold must be …". */
  expects: string;
  read: (text: string) => number | undefined;
  /** Gives a threshold exactly. */
  spell: (threshold: number) => string;
  /** Gives a measured value, rounded. */
  format: (value: number) => string;
}

const COUNT = { expects: 'a number of runs, such as 10', read: readCount, spell: String, format: formatCount };

export const METRICS: Record<AlertMetric, Metric> = {
  error_rate: {
    title: 'Error rate',
    expects: 'a percentage up to 100, such as 5%',
    read: readPercent,
    spell: spellPercent,
    format: (share) => formatShare(share, 1),
  },
  errors: { title: 'Failed runs', ...COUNT },
  count: { title: 'Finished runs', ...COUNT },
  p95_ms: {
    title: 'p95 duration',
    expects: 'a duration with its unit, such as 800ms or 2s',
    read: readDuration,
    spell: spellDuration,
    format: formatDuration,
  },
};

export const directionOf = ({ above }: Alert): 'above' | 'below' => (above === null ? 'below' : 'above');

export const thresholdOf = ({ metric, above, below }: Alert): string => METRICS[metric].spell(above ?? below ?? 0);
