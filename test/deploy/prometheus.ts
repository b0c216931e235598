// Reads what a process serves to Prometheus, and finds what a query names that is not in it.
import { documentsIn, read } from './manifests.js';

/** Prometheus itself adds these to every series. */
const SCRAPE_LABELS = documentsIn(read('k8s/monitoring/prometheus.yaml'))[0]
  .scrape_configs.flatMap(({ relabel_configs }) => relabel_configs.flatMap(({ target_label }) => target_label ?? []))
  .concat('job');

const GROUPING = /\bby \((.*?)\)/g;
/** A name with an underscore is a metric's, unless it is a function's or Grafana's. That leaves out Prometheus's `up`. */
const SELECTOR = /(?<![\w$])([a-z]+_\w+)\b(?!\s*\()(?:\{(.*?)\})?/g;

const captured = (text, pattern) => Array.from(text.matchAll(pattern), ([, first]) => first);

/** The names of all metrics, also of those that have no series yet. */
export const metricsIn = (served) => captured(served, /^# TYPE (\w+)/gm);

/** Each metric, label and label value of a query that no series in `served` has. */
export function missingFrom(served, { expr, legendFormat = '' }) {
  const grouped = captured(expr, GROUPING).flatMap((list) => list.split(/,\s*/));
  const shown = captured(legendFormat, /\{\{(\w+)\}\}/g);
  const selectors = expr.replaceAll(GROUPING, '').matchAll(SELECTOR);

  return Array.from(selectors).flatMap(([, metric, matchers = '']) => {
    const series = captured(served, new RegExp(`^${metric}(\\{.*\\}|) `, 'gm'));
    if (series.length === 0) return metric;
    const selected = Array.from(matchers.matchAll(/(\w+)(?:=|!=|=~|!~)"(.*?)"/g)).flatMap(([, label, values]) =>
      values.split('|').map((value) => [label, `"${value}"`]),
    );
    return [...selected, ...[...grouped, ...shown].map((label) => [label, ''])]
      .filter(([label]) => !SCRAPE_LABELS.includes(label))
      .map(([label, value]) => `${label}=${value}`)
      .filter((pair) => !series.some((labels) => labels.includes(`{${pair}`) || labels.includes(`,${pair}`)))
      .map((pair) => `${metric}{${pair}}`);
  });
}
