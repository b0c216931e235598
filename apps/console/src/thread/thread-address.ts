/** The parameters of a thread's view. Only an operator names the workspace. */
export const threadAddress = (id: string, workspace = ''): Record<string, string> => ({
  view: 'thread',
  id,
  workspace,
  run: '',
});
