import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../../libs/private-servers/src/run.js';
import { alertRules, dashboardQueries, ROOT } from '../deploy/manifests.js';

export async function checkMonitoring(program, dir) {
  const promtool = (...args) => run(program, args, { cwd: join(ROOT, 'k8s/monitoring'), timeout: 60_000 });
  await promtool('check', 'rules', 'alerts.yaml');
  await promtool('test', 'rules', 'alerts.test.yaml');
  console.log(`ok  ${alertRules().length} alerts with their tests`);

  const rules = dashboardQueries().map(({ expr }, index) => ({
    record: `query_${index}`,
    expr: expr.replaceAll('$__rate_interval', '5m'),
  }));
  const file = join(dir, 'dashboard-rules.json');
  await writeFile(file, JSON.stringify({ groups: [{ name: 'dashboard', rules }] }));
  await promtool('check', 'rules', file);
  console.log(`ok  the dashboard's ${rules.length} queries parse`);
}
