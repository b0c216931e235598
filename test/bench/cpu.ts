import { readdirSync, readFileSync } from 'node:fs';

const TICKS_PER_SECOND = 100;

function processes() {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ').map(Number);
        // User and system time, its own and that of the children that it has reaped.
        return { pid: Number(pid), parent: fields[1], ticks: fields[11] + fields[12] + fields[13] + fields[14] };
      } catch {
        return [];
      }
    });
}

export function childrenOf(pid) {
  return processes().flatMap((process) => (process.parent === pid ? process.pid : []));
}

/** Of these processes and their children, as PostgreSQL has one for each connection. */
export function cpuSeconds(pids) {
  const counted = processes().filter(({ pid, parent }) => pids.includes(pid) || pids.includes(parent));
  return counted.reduce((sum, { ticks }) => sum + ticks, 0) / TICKS_PER_SECOND;
}
