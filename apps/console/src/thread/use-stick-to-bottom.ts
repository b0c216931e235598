import { useLayoutEffect, useRef, useState, type RefObject } from 'react';

const SLACK_PX = 24;

type Sticking = {
  scroller: RefObject<HTMLDivElement | null>;
  stuck: boolean;
  onScroll: () => void;
  stick: () => void;
};

/** Keeps a scroller at its end whenever `content` changes, from when the reader gets there until they scroll up. */
export function useStickToBottom(content: unknown): Sticking {
  const scroller = useRef<HTMLDivElement>(null);
  const last = useRef({ top: 0, stuck: true });
  const [stuck, setStuck] = useState(true);

  /** Only a move upwards lets go: new content also takes the end out of sight. */
  function onScroll(): void {
    if (!scroller.current) return;
    const { scrollTop, scrollHeight, clientHeight } = scroller.current;
    const below = scrollHeight - scrollTop - clientHeight;
    const moved = scrollTop - last.current.top;
    if (below <= 1 || (moved > 0 && below <= SLACK_PX)) last.current.stuck = true;
    else if (moved < 0) last.current.stuck = false;
    last.current.top = scrollTop;
    setStuck(last.current.stuck);
  }

  function stick(): void {
    scroller.current?.scrollTo(0, scroller.current.scrollHeight);
    onScroll();
  }

  useLayoutEffect(() => {
    // The reader may have scrolled since the last scroll event.
    onScroll();
    if (last.current.stuck) stick();
  }, [content]);

  return { scroller, stuck, onScroll, stick };
}
