import { runOnNchan } from '../nchan.js';
import { alternate } from '../rounds.js';
import { createPartners, RUN, runOnRunfeed, withRunfeed } from '../runfeed.js';
import { figure } from '../table.js';

/** A smaller gap is within the noise. */
const TIE = 1.25;

/** The growth of a new process's resident memory, garbage included. One event then shows that every stream works. */
export function memory(generator) {
  return withRunfeed(async (deployment) => {
    const { admin, members } = await createPartners(deployment, 3000);
    const ours = (streams) => async () => {
      await deployment.all('gateway')[0].restart();
      const body = { ...RUN, visible_to: ['*'] };
      return runOnRunfeed(generator, deployment, { streams, count: 1, readers: members, writers: [admin], body });
    };
    const { some, twice, nchan } = await alternate({
      some: ours(9000),
      twice: ours(18_000),
      nchan: () => runOnNchan(generator, { streams: 9000, count: 1 }),
    });
    const row = (title, report, against, peer, atMost) => ({
      title,
      unit: 'kB',
      ours: report.rss_bytes_per_stream / 1000,
      against,
      theirs: peer.rss_bytes_per_stream / 1000,
      atMost,
      whole: report.whole,
      note: `The whole process: ${figure(report.rss_idle_mb)} MB`,
    });
    return [
      row('Memory per idle stream, of 9,000', some, 'Nchan', nchan, 1),
      row('… of 18,000', twice, '9,000', some, TIE),
    ];
  });
}
