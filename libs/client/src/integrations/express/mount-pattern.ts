/** What is used of an entry in the stack of an Express router. */
export interface Layer {
  /** The path that it was added with. Express keeps that from 5.3 on. */
  rawPath?: unknown;
  /** Before 5.3, this leaves the matched part of the path and its parameters on the layer. */
  match(path: string): unknown;
  path?: string;
  params?: Record<string, unknown>;
}

/** The letters of a segment that are tried. This bounds the work for a long URL. */
const PROBES_PER_SEGMENT = 64;

/**
 * Gives the pattern, such as `/teams/:team`, of a `use()` that has matched this part of a URL. Where Express has not kept the
 * pattern, the layer itself is asked: a segment is a parameter if the path still matches once that segment is changed.
 */
export function mountPattern(layer: Layer, matched: string): string {
  if (matched === '') return '';
  if (layer.rawPath !== undefined) return String(layer.rawPath as string).replace(/\/$/, '');
  const segments = matched.split('/');
  const given = paramsOf(layer, matched) ?? {};
  const patterns = segments.map((segment, index) => {
    for (const other of variantsOf(segment)) {
      const params = paramsOf(layer, segments.with(index, other).join('/'));
      if (!params) continue;
      const name = Object.keys(params).find((key) => String(params[key]) !== String(given[key]));
      return name && !/^\d+$/.test(name) ? `:${name}` : '*';
    }
    // Express ignores letter case by default, and a caller must not be able to make up names with it.
    return segment.toLowerCase();
  });
  // A wildcard spans any number of segments.
  return patterns.filter((each, index) => !/^[:*]/.test(each) || each !== patterns[index - 1]).join('/');
}

/** Each variant has one character replaced by its neighbour, which a parameter that takes only digits, say, also takes. */
function* variantsOf(segment: string): Generator<string> {
  for (let index = 0; index < Math.min(segment.length, PROBES_PER_SEGMENT); index++) {
    for (const step of [1, -1]) {
      yield segment.slice(0, index) + String.fromCharCode(segment.charCodeAt(index) + step) + segment.slice(index + 1);
    }
  }
}

function paramsOf(layer: Layer, path: string): Layer['params'] {
  // The copy takes the results, so the layer stays as the router left it.
  const copy = Object.create(layer) as Layer;
  try {
    return copy.match(path) && copy.path === path ? copy.params : undefined;
  } catch {
    // The change has broken a percent-encoding.
    return undefined;
  }
}
