// `npm run check:chart`: all that can be checked in k8s/ with no API server and no build.
import { scratchDir } from '../harness/servers.js';
import { checkValues } from './chart.js';
import { checkMonitoring } from './monitoring.js';
import { checkAgainstChart, checkBuilds, checkDrift, checkManualsPatches } from './overlays.js';
import { findPromtool } from './programs.js';
import { findTools } from './tools.js';

const dir = await scratchDir();
try {
  const [tools, promtool] = await Promise.all([findTools(dir.path), findPromtool()]);
  await checkValues(tools);
  await checkDrift(tools);
  await checkBuilds(tools);
  await checkAgainstChart(tools, dir.path);
  await checkManualsPatches(tools, dir.path);
  await checkMonitoring(promtool, dir.path);
} finally {
  await dir.remove();
}
