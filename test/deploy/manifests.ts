import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseAllDocuments } from 'yaml';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const OVERLAYS = readdirSync(join(ROOT, 'k8s/overlays'));

export const read = (path) => readFileSync(join(ROOT, path), 'utf8');
export const documentsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());

/** The text of every file below a folder of the repository whose name ends in `suffix`. */
export const textsUnder = (folder, suffix) =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith(suffix))
    .map((name) => read(join(folder, name)));

export const alertRules = () => documentsIn(read('k8s/monitoring/alerts.yaml'))[0].groups.flatMap(({ rules }) => rules);

/** Each has an `expr` and a `legendFormat`. */
export const dashboardQueries = () =>
  JSON.parse(read('k8s/monitoring/dashboard.json')).panels.flatMap(({ targets }) => targets);
