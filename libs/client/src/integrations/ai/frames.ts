// What the server records and the browser reads. The native frames of a chat's run are one `request`, and then one for
// each chunk of the model's answer, so a browser that loses the response can go on from the same place in the run.
import type { UIMessage, UIMessageChunk } from 'ai';

export const PROVIDER = 'ai-sdk';

/** `request` holds the chat's last message: the user's, or the answer that the run adds to. */
export type Frame = UIMessageChunk | { type: 'request'; message: UIMessage; answered?: string[] } | { type: 'omitted' };

/** A frame that is too large for Runfeed is stored as consecutive pieces of its JSON text. */
export interface Piece {
  type: 'piece';
  text: string;
  last?: true;
}

export type StoredFrame = Frame | Piece;

/** A chat reads no further than this frame. */
export const isLast = ({ type }: StoredFrame): boolean => type === 'finish' || type === 'abort' || type === 'error';

/** `answer` is the id of the message that the run writes. `turn` is the id by which the browser finds its request's run. */
export const LABELS = { answer: 'chat_answer', turn: 'chat_turn' };

/** A response begins with this chunk if the route did not pass on the browser's turn id. Its data is the id in use. */
export const TURN_CHUNK = 'data-runfeed-turn';

/** Returns a function that takes the stored frames in order, and gives each frame once it is whole. */
export function joiner(): (stored: StoredFrame) => Frame | undefined {
  const texts: string[] = [];
  return (stored) => {
    if (stored.type !== 'piece') return stored;
    texts.push(stored.text);
    return stored.last && (JSON.parse(texts.splice(0).join('')) as Frame);
  };
}

type Part = UIMessage['parts'][number];

/** Takes the place of an attachment that was not recorded. It is text, so that both the user and the model are told. */
export const noteOnMissing = (name: string): Part => ({
  type: 'text',
  text: `[The attachment ${name} is missing here, because it was too large to keep.]`,
  providerMetadata: { runfeed: { missing: true } },
});

export const isNoteOnMissing = (part: Part): boolean =>
  part.type === 'text' && part.providerMetadata?.runfeed?.missing === true;
