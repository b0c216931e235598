import { spawn } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { constants, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { StderrTail } from '../../apps/cli/src/exec/stderr-tail.js';
import { bundledModules } from '../harness/bundle.js';
import { scratchDir, TcpProxy, waitFor } from '../harness/index.js';
import { holdHead, useDeployment } from '../harness/vitest.js';

const MAIN = fileURLToPath(new URL('../../dist/apps/cli/src/main.js', import.meta.url));
const SIGNALS = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2'];
const WARNING = /^runfeed: Could not record the result\. .{1,200}\n$/;

/** The wait is long, so that a slow machine loses no result. A later `--wait` replaces it. */
const EXEC = [process.execPath, MAIN, 'exec', '--wait', '50s'];

const onLinux = test.runIf(process.platform === 'linux');
const deployment = useDeployment({ env: { RUNFEED_CANCEL_GRACE_SECONDS: '3' } });
let admin, url, folder;

beforeEach(async () => {
  admin = await deployment.operator.createWorkspace();
  url = deployment.all('core')[0].url;
  const scratch = await scratchDir();
  folder = scratch.path;
  return scratch.remove;
});

function signalIfAlive(pid, signal) {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** Starts a program in a process group of its own, as cron does. Its outputs are kept as Latin-1, which loses no byte. */
function launch([file, ...args], env = {}) {
  const child = spawn(file, args, {
    cwd: folder,
    env: { PATH: process.env.PATH, RUNFEED_URL: url, RUNFEED_KEY: admin.key.secret, ...env },
    detached: true,
  });
  onTestFinished(() => {
    signalIfAlive(-child.pid, 'SIGKILL');
    for (const pipe of child.stdio) pipe.destroy();
  });
  const job = { child, stdout: '', stderr: '', code: undefined };
  for (const pipe of ['stdout', 'stderr']) child[pipe].setEncoding('latin1').on('data', (text) => (job[pipe] += text));
  child.on('close', (code, signal) => (job.code = code ?? signal));
  const until = (probe) => waitFor(() => `${args.join(' ')}:\n${(job.stdout + job.stderr).slice(-2000)}`, probe);
  return Object.assign(job, {
    until,
    printed: (text) => until(() => job.stdout.includes(text)),
    async finished() {
      await until(() => job.code !== undefined);
      return { code: job.code, stdout: job.stdout, stderr: job.stderr };
    },
  });
}

const exec = (args, env) => launch([...EXEC, ...args], env);
const sh = (script) => ['--', 'sh', '-c', script];
const node = (script) => ['--', process.execPath, '-e', script];

/** Runs a line of shell, in which `"$@"` is exec with these arguments. */
const within = (line, args, env) => launch(['sh', '-c', line, 'sh', ...EXEC, ...args], env);

const runs = (query) => admin.list('runs', query);
const runWith = (status) => waitFor(`a run with the status ${status}`, async () => (await runs({ status }))[0]);
const tailOf = async ({ id }) => (await admin.get(`/v1/runs/${id}/steps`)).body.steps[0]?.data.text;

async function onlyRun() {
  const all = await runs();
  expect(all).toHaveLength(1);
  return all[0];
}

async function proxied() {
  const proxy = await TcpProxy.before(url);
  onTestFinished(() => proxy.close());
  return [proxy, { RUNFEED_URL: proxy.url }];
}

/** Code for Node to run before exec does. */
function preloading(code) {
  writeFileSync(join(folder, 'preload.cjs'), code);
  return { NODE_OPTIONS: `--require ${join(folder, 'preload.cjs')}` };
}

describe('the run', () => {
  test('a success prints nothing, and is recorded with its fields but not its arguments', async () => {
    const parent = await admin.record({ status: 'success' });
    const flags = ['--name', 'backup', '--kind', 'cron', '--label', 'db=shop', '--thread-id', 'nightly'];
    const more = ['--parent-run-id', parent.run_id, '--key-name', 'ops', '--visible-to', 'ops,audit'];
    const job = exec([...flags, ...more, '--', 'true', '--password=hunter2']);
    expect(await job.finished()).toEqual({ code: 0, stdout: '', stderr: '' });
    const [run] = await runs({ name: 'backup' });
    expect(run).toMatchObject({ status: 'success', source: 'exec', kind: 'cron', thread_id: 'nightly' });
    expect(run).toMatchObject({
      parent_run_id: parent.run_id,
      key_name: 'ops',
      labels: { db: 'shop', exit_code: '0' },
    });
    expect(run.visible_to).toEqual(expect.arrayContaining(['ops', 'audit']));
    expect(await tailOf(run)).toBeUndefined();
    expect(JSON.stringify(await admin.readLog({ after_seq: 0 }))).not.toContain('hunter2');
  });

  test('a failure keeps its exit code, and has a short error that groups, and the tail as a step', async () => {
    const writer = await admin.createKey('cron', { scopes: ['write'] });
    for (const port of [5432, 6543]) {
      const stderr = `starting\n\x1b[31mdump: no server at port ${port}\x1b[0m\n\tIs it running?\n`;
      const job = exec(['/bin/sh', '-c', 'printf %s "$0" >&2; exit 3', stderr], { RUNFEED_KEY: writer.key.secret });
      expect(await job.finished()).toEqual({ code: 3, stdout: '', stderr });
    }
    const [last, ...others] = await runs({ cause: 'Exit code <*>: dump: no server at port <*>' });
    expect(others).toHaveLength(1);
    expect(last).toMatchObject({ name: 'sh', status: 'error', error: 'Exit code 3: dump: no server at port 6543' });
    expect(await tailOf(last)).toBe('starting\ndump: no server at port 6543\n\tIs it running?');
  });

  test.for([
    ['a silent failure', sh('exit 1'), 1, 'Exit code 1'],
    ['a crash of Node', node('throw new RangeError("too far")'), 1, 'Exit code 1: RangeError: too far'],
    [
      'a long line',
      node('console.error("x".repeat(999)); process.exitCode = 1'),
      1,
      `Exit code 1: ${'x'.repeat(160)}…`,
    ],
    ['SIGTERM', sh('kill -TERM $$'), 'SIGTERM', 'Killed by SIGTERM'],
    ['SIGKILL', sh('kill -KILL $$'), 'SIGKILL', 'Killed by SIGKILL'],
    ['a signal that dumps core', sh('ulimit -c 0; kill -ABRT $$'), 134, 'Killed by SIGABRT'],
  ])('%s', async ([, args, code, error]) => {
    expect((await exec(args).finished()).code).toBe(code);
    expect(await onlyRun()).toMatchObject({ status: 'error', error });
  });

  test.for([
    ['missing', 127, 'Command not found: missing'],
    ['dump --password hunter2', 127, 'Command not found: dump…'],
    ['PASSWORD=hunter2', 127, 'Command not found: PASSWORD…'],
    ['./plain', 126, 'Command cannot run (EACCES): ./plain'],
    ['./plain/inside', 126, 'Command cannot run (ENOTDIR): ./plain/inside'],
  ])('"%s" does not start, and is a failed run', async ([file, code, error]) => {
    writeFileSync(join(folder, 'plain'), '');
    const stderr = Buffer.from(`runfeed: ${error}\n`).toString('latin1');
    expect(await exec([file]).finished()).toEqual({ code, stdout: '', stderr });
    const run = await onlyRun();
    expect(run).toMatchObject({ status: 'error', error });
    expect(JSON.stringify(run)).not.toContain('hunter2');
  });

  test('no command is a usage error', async () => {
    const { code, stderr } = await exec(['--name', 'backup', '--']).finished();
    expect([code, stderr]).toEqual([2, expect.stringContaining("missing required argument 'command'")]);
    expect(await runs()).toEqual([]);
  });

  test('it is renewed while the command runs, also after a garbage collection', async () => {
    const [proxy, env] = await proxied();
    let renewals = 0;
    proxy.cutAfter = (bytes) => void (renewals += bytes.includes('/deltas'));
    const gc = preloading(`require('v8').setFlagsFromString('--expose-gc');
      setInterval(require('vm').runInNewContext('gc'), 200)`);
    const job = exec(['--abandon-after', '3s', 'cat'], { ...env, ...gc });
    await job.until(async () => renewals >= 2 || (renewals > 0 && (await runs({ status: 'error' })).length > 0));
    job.child.stdin.end();
    expect(await job.finished()).toEqual({ code: 0, stdout: '', stderr: '' });
    expect(await runs({ status: 'success' })).toHaveLength(1);
  });

  test('exec loads neither the other commands nor their libraries', async () => {
    const NODE_OPTIONS = `--import ${new URL('../runtime/report-loads.mjs', import.meta.url).href}`;
    const { stderr } = await exec(['true'], { NODE_OPTIONS }).finished();
    const loaded = bundledModules().flatMap(({ url, path }) => (stderr.includes(url) ? path : []));
    expect(loaded).toContain('dist/libs/client/src/runfeed.js');
    expect(loaded.filter((path) => /\/zod\/|\/cli\/src\/(manage|runs)\//.test(path))).toEqual([]);
  });
});

describe('input and output', () => {
  const digest = (text) => createHash('sha256').update(text, 'latin1').digest('hex');

  test('arguments are untouched, and flags after the command are its own', async () => {
    const args = ['--name', 'x', '--help', '-v', '--', '', '$HOME *', 'a"b'];
    const { stdout } = await exec(['printf', '[%s]', ...args]).finished();
    expect(stdout).toBe(args.map((each) => `[${each}]`).join(''));
    expect((await onlyRun()).name).toBe('printf');
  });

  onLinux('any bytes pass through all three streams, also by the name /dev/stderr', async () => {
    const bytes = randomBytes(3_000_000);
    const job = exec(['tee', '/dev/stderr']);
    job.child.stdin.end(bytes);
    const { code, stdout, stderr } = await job.finished();
    expect([code, digest(stdout), digest(stderr)]).toEqual([0, digest(bytes), digest(bytes)]);
    const tail = await tailOf(await onlyRun());
    expect(tail.length).toBeGreaterThan(7000);
    expect(tail.length).toBeLessThanOrEqual(8000);
  });

  test('a reader that stalls holds the command back, but not its run, and loses nothing', async () => {
    const [proxy, env] = await proxied();
    const job = exec(sh('head -c 20000000 /dev/zero >&2; echo written'), env);
    job.child.stderr.pause();
    await runWith('running');
    let reconnections = 0;
    proxy.cutAfter = (bytes) => bytes.includes('/events/control') && ++reconnections < 3;
    proxy.cut();
    await job.until(() => reconnections >= 3);
    expect(job.stdout).toBe('');
    job.child.stderr.resume();
    const { code, stderr } = await job.finished();
    expect([code, stderr.length]).toEqual([0, 20_000_000]);
  });

  test('a reader that stalls does not keep SIGTERM from ending exec', async () => {
    const job = exec(sh('head -c 20000000 /dev/zero >&2 & wait'));
    job.child.stderr.pause();
    await runWith('running');
    await job.until(() => job.child.stderr.readableLength > 0);
    job.child.kill('SIGTERM');
    await job.until(() => job.child.signalCode);
    expect(await onlyRun()).toMatchObject({ error: 'Killed by SIGTERM' });
  });

  onLinux('a pipe under standard error stays blocking for the others that write to it', async () => {
    const job = within('"$@" 2>&1 >/dev/null | cat', sh('grep flags /proc/$PPID/fdinfo/2 >&2'));
    const [, flags] = /^flags:\s+(\d+)\n$/.exec((await job.finished()).stdout);
    expect(parseInt(flags, 8) & constants.O_NONBLOCK).toBe(0);
  });

  test('nothing is lost on a full pipe that the command has made non-blocking', async () => {
    const script = 'process.stdout; require("fs").writeFileSync(2, Buffer.alloc(3e6))';
    const job = within('"$@" 2>&1 | { dd bs=1 count=200000 2>/dev/null; cat; } | wc -c', node(script));
    expect(Number((await job.finished()).stdout)).toBe(3e6);
  });

  onLinux('a closed pipe reaches the command as SIGPIPE', async () => {
    expect((await within('"$@" 2>&1 | head -n 1', sh('exec yes >&2')).finished()).stdout).toBe('y\n');
    expect(await onlyRun()).toMatchObject({ error: 'Killed by SIGPIPE' });
  });

  onLinux('a full disk under standard error does not stop the command', async () => {
    const job = within('"$@" 2>/dev/full', sh('head -c 3000000 /dev/zero >&2 && echo done'));
    expect(await job.finished()).toMatchObject({ code: 0, stdout: 'done\n' });
  });

  test('a process that is left behind does not hold exec, and can still write', async () => {
    const job = exec(sh('(until [ -e go ]; do sleep 0.05; done; echo later >&2) & echo now >&2; exit 4'));
    await job.until(() => job.child.exitCode === 4);
    expect(await tailOf(await onlyRun())).toBe('now');
    writeFileSync(join(folder, 'go'), '');
    expect((await job.finished()).stderr).toBe('now\nlater\n');
  });

  test('nothing is lost or out of order when such a process writes all along', async () => {
    const job = exec(sh('seq 1000000 >&2 &'));
    job.child.stderr.pause();
    await runWith('success');
    job.child.stderr.resume();
    const lines = Array.from({ length: 1_000_000 }, (_, index) => `${index + 1}\n`);
    expect(digest((await job.finished()).stderr)).toBe(digest(lines.join('')));
  });
});

describe('the tail', () => {
  const KEY = `rfk_${'Zq7'.repeat(14)}`;
  function tailFrom(...pieces) {
    const tail = new StderrTail(KEY);
    for (const piece of pieces) tail.add(Buffer.from(piece));
    return tail.text();
  }

  test('is plain text, whatever the bytes and their pieces', () => {
    expect(tailFrom([0x61, 0, 0xff, 0xe2, 0x82], [0xac], '\x1b[1', ';31mred\r\n\x0710%\r20%')).toBe('a�€red\n10%\n20%');
    expect(tailFrom(`${'😀'.repeat(50_000)}.`)).toBe(`${'😀'.repeat(3999)}.`);
  });

  test('holds no part of the key, wherever it is split, coloured or cut', () => {
    expect(tailFrom(KEY.slice(0, 9), KEY.slice(9))).toBe('[RUNFEED_KEY]');
    expect(tailFrom(`\x1b[31mrfk_\x1b[0m${KEY.slice(4)}`)).toBe('[RUNFEED_KEY]');
    for (const filler of ['.'.repeat(7980), '\x1b[0m'.repeat(7995)]) expect(tailFrom(KEY, filler)).not.toContain('Zq7');
  });

  test("does not bring the command's copy of the key into the run", async () => {
    const { stderr } = await exec(sh('echo "bad key $RUNFEED_KEY" >&2; exit 1')).finished();
    expect(stderr).toBe(`bad key ${admin.key.secret}\n`);
    const run = await onlyRun();
    expect([run.error, await tailOf(run)]).toEqual(['Exit code 1: bad key [RUNFEED_KEY]', 'bad key [RUNFEED_KEY]']);
  });
});

describe('signals', () => {
  const LISTENER = `for (const name of ${JSON.stringify(SIGNALS)}) process.on(name, () => console.log(name));
    process.stdin.on('end', process.exit).resume(); console.log('ready', process.ppid)`;
  const heardBy = (job) => job.stdout.match(/SIG\w+/g) ?? [];

  /** Signals are passed on in order, so a copy of an earlier one would come before this last one. */
  async function expectHeard(job, pid, signals) {
    process.kill(pid, 'SIGUSR2');
    await job.printed('SIGUSR2');
    expect(heardBy(job)).toEqual([...signals, 'SIGUSR2']);
  }

  test.for([
    ['exec', 1],
    ['its group', -1],
  ])('each signal to %s reaches the command once', async ([, sign]) => {
    const job = exec(node(LISTENER));
    await job.printed('ready');
    const signals = SIGNALS.slice(0, -1);
    for (const signal of signals) {
      process.kill(sign * job.child.pid, signal);
      await job.printed(signal);
    }
    await expectHeard(job, job.child.pid, signals);
    job.child.stdin.end();
    expect(await job.finished()).toMatchObject({ code: 0, stderr: '' });
  });

  onLinux('a command that has left the group still gets its signals', async () => {
    const job = exec(['setsid', ...node(LISTENER).slice(1)]);
    await job.printed('ready');
    process.kill(-job.child.pid, 'SIGINT');
    await job.printed('SIGINT');
    await expectHeard(job, job.child.pid, ['SIGINT']);
  });

  onLinux('the command has the terminal, and gets Ctrl-C once', async () => {
    writeFileSync(join(folder, 'listener.cjs'), `console.log(process.stdin.isTTY, process.stdout.isTTY); ${LISTENER}`);
    const line = [...EXEC, process.execPath, 'listener.cjs'].map((word) => `'${word}'`).join(' ');
    const job = launch(['script', '-qec', `exec ${line}`, '/dev/null'], { NO_COLOR: '1' });
    const [, pid] = await job.until(() => /^true true\s+ready (\d+)\s/.exec(job.stdout));
    job.child.stdin.write('\x03');
    await job.printed('SIGINT');
    await expectHeard(job, Number(pid), ['SIGINT']);
    job.child.stdin.write('\x04');
    expect((await job.finished()).code).toBe(0);
  });

  test('a signal that ends the whole group is still recorded', async () => {
    const job = exec(sh('echo ready; exec cat'));
    await job.printed('ready');
    process.kill(-job.child.pid, 'SIGINT');
    expect(await job.finished()).toMatchObject({ code: 'SIGINT', stderr: '' });
    expect(await onlyRun()).toMatchObject({ error: 'Killed by SIGINT', labels: { exit_code: '130' } });
  });

  onLinux("a cancel stops a script and the program that it waits for, whatever the script's exit code", async () => {
    const job = exec(sh(`trap 'echo tidied; exit 0' TERM; sh -c 'echo ready; exec sleep 600'`));
    await job.printed('ready');
    await admin.post(`/v1/runs/${(await runWith('running')).id}/cancel`, {});
    expect(await job.finished()).toMatchObject({ code: 0, stdout: 'ready\ntidied\n' });
    expect((await onlyRun()).status).toBe('cancelled');
  });

  test('a command that outstays its cancel gives one cancelled run', async () => {
    const job = exec(node(LISTENER));
    await job.printed('ready');
    await admin.post(`/v1/runs/${(await runWith('running')).id}/cancel`, {});
    await job.printed('SIGTERM');
    await runWith('cancelled');
    await expectHeard(job, job.child.pid, ['SIGTERM']);
    job.child.stdin.end();
    expect(await job.finished()).toMatchObject({ code: 0, stderr: '' });
    expect((await onlyRun()).status).toBe('cancelled');
  });
});

describe('when Runfeed fails', () => {
  const broken = async (fault) => {
    const [proxy, env] = await proxied();
    proxy[fault]();
    return [['--wait', '1s'], env];
  };

  test.for([
    ['no key', () => [[], { RUNFEED_KEY: '' }], /RUNFEED_KEY is not set/],
    ['a wrong key', () => [[], { RUNFEED_KEY: 'wrong' }], /unauthorized/],
    ['a bad URL', () => [[], { RUNFEED_URL: 'runfeed' }], /must be a URL/],
    ['a server that is down', () => broken('refuse'), /No answer/],
    ['a server that never answers', () => broken('goSilent'), /No answer from Runfeed within 1 s/],
  ])('%s adds one warning, and changes nothing else', async ([, prepare, reason]) => {
    const [flags, env] = await prepare();
    const { code, stdout, stderr } = await exec([...flags, ...sh('echo out; printf err >&2; exit 7')], env).finished();
    expect([code, stdout, stderr.slice(0, 4)]).toEqual([7, 'out\n', 'err\n']);
    expect(stderr.slice(4)).toMatch(WARNING);
    expect(stderr).toMatch(reason);
  });

  test.for(['before', 'after'])('a refused field adds one warning, if the command ends %s its start', async (when) => {
    const waits = when === 'after' ? 'until [ -e go ]; do sleep 0.02; done; ' : '';
    const job = exec(['--source', 'Not a slug', '--label', 'a=b', ...sh(`${waits}exit 7`)]);
    if (waits) await waitFor('the run', async () => (await runs()).length > 0);
    writeFileSync(join(folder, 'go'), '');
    const stderr = expect.stringMatching(/^runfeed: Recorded the run without a field\. source: .{1,200}\n$/);
    expect(await job.finished()).toMatchObject({ code: 7, stderr });
    expect(await onlyRun()).toMatchObject({ status: 'error', labels: { a: 'b' } });
  });

  test('a crash in the HTTP library does not reach the command', async () => {
    const env = preloading('fetch = () => new Promise(() => setImmediate(() => { throw new Error("crash"); }))');
    const job = exec(['--wait', '1s', ...sh('exit 7')], env);
    expect(await job.finished()).toMatchObject({ code: 7, stderr: expect.stringMatching(WARNING) });
  });

  /** Has exec write down the time and the path of each request that it makes. */
  function notingRequests() {
    const env = preloading(`const send = fetch;
      fetch = (url, init) => (require('fs').appendFileSync('requests', Date.now() + ' ' + url + '\\n'), send(url, init))`);
    const file = join(folder, 'requests');
    const lines = () => (existsSync(file) ? readFileSync(file, 'utf8').split('\n') : []);
    return [env, (end) => lines().flatMap((line) => (line.endsWith(end) ? parseInt(line) : []))];
  }

  test.for(['refuse', 'goSilent'])(
    'a command that ends before its start is recorded (%s) keeps its times',
    async (fault) => {
      const [[proxy, env], [noting, timesOf]] = [await proxied(), notingRequests()];
      proxy[fault]();
      const job = exec(sh('echo $$; echo note >&2'), { ...env, ...noting });
      await job.printed('\n');
      const printedAt = Date.now();
      await job.until(() => !signalIfAlive(Number(job.stdout), 0));
      const tried = timesOf('/v1/runs').length;
      const triedAt = await job.until(() => timesOf('/v1/runs')[tried + 1]);
      proxy.heal();
      expect(await job.finished()).toMatchObject({ code: 0, stderr: 'note\n' });
      const run = await onlyRun();
      expect([run.status, await tailOf(run)]).toEqual(['success', 'note']);
      expect(Date.parse(run.started_at)).toBeLessThanOrEqual(printedAt);
      expect(Date.parse(run.ended_at)).toBeLessThanOrEqual(triedAt);
    },
  );

  test('a connection that dies at the end delays the result, but is not part of its times', async () => {
    const [[proxy, env], [noting, timesOf]] = [await proxied(), notingRequests()];
    const job = exec(['cat'], { ...env, ...noting });
    await job.until(() => timesOf('&control=true').length > 0);
    proxy.goSilent();
    job.child.stdin.end();
    const triedAt = await job.until(() => timesOf('/finish')[0]);
    await job.until(() => timesOf('/finish')[1]);
    proxy.heal();
    expect(await job.finished()).toEqual({ code: 0, stdout: '', stderr: '' });
    const run = await onlyRun();
    expect(run.status).toBe('success');
    expect(Date.parse(run.ended_at)).toBeLessThanOrEqual(triedAt);
  });

  test('the command does not wait for a Runfeed that is slow, and gives one run', async () => {
    const release = await holdHead(deployment, (await admin.record()).workspace_id);
    const job = exec(['echo', 'done']);
    await job.printed('done');
    await release();
    expect(await job.finished()).toEqual({ code: 0, stdout: 'done\n', stderr: '' });
    expect(await runs({ name: 'echo' })).toMatchObject([{ status: 'success' }]);
  });

  test('a start whose answer was lost gives one run', async () => {
    const [proxy, env] = await proxied();
    proxy.cutAfter = (bytes) => bytes.includes('"running"');
    const job = exec(sh('echo $$; exec cat'), env);
    await runWith('running');
    await job.printed('\n');
    job.child.stdin.end();
    await job.until(() => !signalIfAlive(Number(job.stdout), 0));
    proxy.heal();
    expect((await job.finished()).stderr).toBe('');
    expect((await onlyRun()).status).toBe('success');
  });

  test('a run that was abandoned in an outage leaves the command alone, and its result becomes a new run', async () => {
    const [proxy, env] = await proxied();
    const heard = preloading(`const send = fetch;
      fetch = (url, init) => send(url, init).then((reply) => {
        if (reply.status === 409) reply.clone().text().then(() => setTimeout(require('fs').writeFileSync, 100, 'over', ''));
        return reply;
      })`);
    const job = exec(['--abandon-after', '1s', 'cat'], { ...env, ...heard });
    await waitFor('the run', async () => (await runs()).length > 0);
    proxy.refuse();
    const abandoned = await runWith('error');
    proxy.heal();
    await job.until(() => existsSync(join(folder, 'over')));
    job.child.stdin.end('still here');
    expect(await job.finished()).toEqual({ code: 0, stdout: 'still here', stderr: '' });
    expect(abandoned.code).toBe('abandoned');
    expect(await runs({ status: 'success' })).toMatchObject([
      { name: 'cat', started_at: abandoned.started_at, labels: { replaces: abandoned.id } },
    ]);
  });
});
