// The types of `streamText`, as the app's own version of the SDK has them. Version 7 put a type parameter for the runtime
// context before that of the output, so no one list of type arguments compiles on both 6 and 7.
import type { OutputInterface, streamText, ToolSet } from 'ai';

export type TextOutput = OutputInterface<string, string, never>;
export type RuntimeContext = Record<string, unknown>;

type ByVersion<For6, For7> = 'runtimeContext' extends keyof Parameters<typeof streamText>[0] ? For7 : For6;

// Only one of these two is the SDK's function. The other merely accepts the type arguments, and is never chosen.
declare const streamText6: ByVersion<typeof streamText, <_Tools, _Output>() => void>;
declare const streamText7: ByVersion<<_Tools, _Context, _Output>() => void, typeof streamText>;

export type CallOptions<
  Tools extends ToolSet = ToolSet,
  Output extends OutputInterface = OutputInterface,
  Context extends RuntimeContext = RuntimeContext,
> = ByVersion<Parameters<typeof streamText6<Tools, Output>>, Parameters<typeof streamText7<Tools, Context, Output>>>[0];

export type CallResult<
  Tools extends ToolSet = ToolSet,
  Output extends OutputInterface = OutputInterface,
  Context extends RuntimeContext = RuntimeContext,
> = ByVersion<ReturnType<typeof streamText6<Tools, Output>>, ReturnType<typeof streamText7<Tools, Context, Output>>>;
