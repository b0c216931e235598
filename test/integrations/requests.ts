import { waitFor } from '../harness/index.js';

/** A new workspace, with the options that lead an integration to it. */
export async function workspaceOf(deployment) {
  const admin = await deployment.operator.createWorkspace();
  const read = () => admin.readLog({ type: 'run.finished' });
  const runs = (count) => waitFor(`${count} runs`, () => read().then((log) => log.length >= count && log));
  return { admin, read, runs, client: { url: deployment.services[0].url, key: admin.key.secret } };
}

export const brief = ({ name, entry }) => [name, entry.status, entry.code, entry.error].filter(Boolean).join(' | ');

/** Gives nothing if the reply breaks off. */
export async function statusOf(url, init = {}) {
  try {
    const reply = await fetch(url, init);
    await reply.text();
    return reply.status;
  } catch {
    return undefined;
  }
}

export const fail = (message) => () => {
  throw new Error(message);
};
