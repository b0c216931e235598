let patches;

export function initialize(data) {
  patches = data;
}

export async function load(url, context, nextLoad) {
  const loaded = await nextLoad(url, context);
  const patch = patches.find((candidate) => candidate.url === url);
  return patch ? { ...loaded, source: String(loaded.source).replace(patch.from, () => patch.to) } : loaded;
}
