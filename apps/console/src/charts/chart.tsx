import type { ReactNode } from 'react';

type Values = (number | undefined)[];
type Props = {
  title: string;
  headline: string;
  note: string;
  tone: 'accent' | 'danger' | 'latency';
  span: string;
  format: (value: number) => string;
  /** How many steps, from the left, lie before the loaded history. Left blank, they would look like an outage. */
  unknownSteps: number;
  bars: Values;
  /** Drawn stronger, in front of `bars`. */
  front?: Values;
};

const HEIGHT = 100;

/** The next round number, so that the scale does not move with every step. */
function ceilingOf(peak: number): number {
  if (peak <= 0) return 1;
  const power = 10 ** Math.floor(Math.log10(peak));
  return power * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((multiple) => multiple * power >= peak) ?? 10);
}

function barsPath(values: Values, top: number): string {
  return values
    .map((value, x) => (value ? `M${x + 0.14} ${HEIGHT}v${-Math.max(1, (value / top) * HEIGHT)}h.72V${HEIGHT}z` : ''))
    .join('');
}

export function Chart({ title, headline, note, tone, span, format, unknownSteps, bars, front }: Props): ReactNode {
  const peak = Math.max(...bars.map((value) => value ?? 0));
  const top = ceilingOf(peak);
  return (
    <figure className={`panel chart ${tone}`} aria-label={title}>
      <figcaption>
        <h2>{title}</h2>
        <strong>{headline}</strong> <span>{note}</span>
      </figcaption>
      <small className="scale">{peak > 0 && format(top)}</small>
      <svg
        viewBox={`0 0 ${bars.length} ${HEIGHT}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`Peak: ${format(peak)}`}
      >
        <rect className="unknown" width={unknownSteps} height={HEIGHT} />
        <path className="grid" d={[0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${bars.length}`).join('')} />
        <path className={front ? 'bars behind' : 'bars'} d={barsPath(bars, top)} />
        {front && <path className="bars" d={barsPath(front, top)} />}
      </svg>
      <small className="axis">
        <span>
          {span} ago{unknownSteps > 0 && ' · grey is not loaded'}
        </span>
        <span>now</span>
      </small>
    </figure>
  );
}
