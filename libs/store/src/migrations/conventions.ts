/** Ends every migration that adds a function, which PostgreSQL would otherwise open to all. */
export const CLOSE_FUNCTIONS = 'revoke execute on all functions in schema runfeed from public';

export function refuseToRevert(): Promise<void> {
  return Promise.reject(new Error('A migration cannot be undone, and need not be: the release before it still works.'));
}
