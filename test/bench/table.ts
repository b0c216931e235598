export const figure = (value) => Number(value.toPrecision(3)).toLocaleString('en-US', { maximumFractionDigits: 3 });

/**
 * A row is `{title, unit, ours, against, theirs, atMost | atLeast, whole, note}`. `whole` is false if one of Runfeed's
 * rounds lost, repeated or misrouted an event. A row with no target is there to be read.
 */
export function formatRow({ title, unit, ours, against, theirs, atMost, atLeast, whole, note = '' }) {
  const ratio = ours / theirs;
  const target = (atMost && `≤ ${atMost}`) ?? (atLeast && `≥ ${atLeast}`) ?? '';
  const met = ratio <= (atMost ?? Infinity) && ratio >= (atLeast ?? 0);
  const verdict = whole ? target && (met ? 'met' : 'missed') : 'FAILED';
  const cells = [
    title,
    `${figure(ours)} ${unit}`,
    `${against}: ${figure(theirs)}`,
    ratio.toFixed(2),
    target,
    verdict,
    note,
  ];
  return `| ${cells.join(' | ')} |`;
}

export const HEADER =
  '| Scenario | Runfeed | Against | Ratio | Target | | Also |\n| --- | --- | --- | --- | --- | --- | --- |';
