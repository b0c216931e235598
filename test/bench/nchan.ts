import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, scratchDir, ScratchServer, waitFor } from '../harness/index.js';
import { childrenOf } from './cpu.js';

const NGINX = '/usr/sbin/nginx';

/** As long as one of Runfeed's envelopes in these scenarios. */
const BODY = `{mark}${'x'.repeat(330)}`;

export function requireNchan() {
  if (existsSync(NGINX) && existsSync('/usr/lib/nginx/modules/ngx_nchan_module.so')) return;
  throw new Error('The benchmark needs its peer: sudo apt-get install nginx libnginx-mod-nchan gcc');
}

/**
 * Calls `use(url, pids)` with a new Nchan and Redis. They are new each time because Nchan goes on working off an
 * overload long after its round, at the next one's cost.
 */
export async function withNchan(use) {
  const [dir, redis, port] = await Promise.all([scratchDir(), ScratchServer.redis({ password: null }), freePort()]);
  const config = join(dir.path, 'nchan.conf');
  const template = readFileSync(new URL('nchan.conf', import.meta.url), 'utf8');
  writeFileSync(config, template.replace('{port}', port).replace('{redis_url}', redis.url));
  const nginx = spawn(NGINX, ['-p', dir.path, '-e', 'stderr', '-c', config], { stdio: 'ignore', detached: true });
  const kill = () => process.kill(-nginx.pid, 'SIGKILL');
  process.once('exit', kill);
  try {
    const url = `http://127.0.0.1:${port}`;
    const publishes = () =>
      fetch(`${url}/pub/ready`, { method: 'POST', body: 'x' }).then(
        ({ ok }) => ok,
        () => false,
      );
    await waitFor('Nchan to reach its Redis', publishes, { intervalMs: 100 });
    return await use(url, [...childrenOf(nginx.pid), redis.pid]);
  } finally {
    process.off('exit', kill);
    kill();
    await Promise.all([once(nginx, 'close'), redis.remove()]);
    await dir.remove();
  }
}

export function runOnNchan(generator, load) {
  return withNchan((url, pid) =>
    generator.run({ url: `${url}/sub/c{i}`, 'pub-url': `${url}/pub/c{i}`, body: BODY, pid, ...load }),
  );
}
