// `npm run manifests`
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ROOT } from '../deploy/manifests.js';
import { scratchDir } from '../harness/servers.js';
import { renderKustomizeFiles } from './kustomize-files.js';
import { findTools } from './tools.js';

const dir = await scratchDir();
try {
  const files = await renderKustomizeFiles(await findTools(dir.path));
  for (const [path, text] of files) await writeFile(join(ROOT, path), text);
  console.log(`Rendered ${files.size} files from k8s/chart.`);
} finally {
  await dir.remove();
}
