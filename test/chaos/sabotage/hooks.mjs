let patches;

export function initialize(data) {
  patches = data;
}

export async function load(url, context, nextLoad) {
  const loaded = await nextLoad(url, context);
  for (const { from, to } of patches.filter((patch) => patch.url === url))
    loaded.source = String(loaded.source).replace(from, () => to);
  return loaded;
}
