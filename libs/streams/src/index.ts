export { connectRedis, type RedisClient } from './connect.js';
export type { Pointer } from './pointer.js';
export { StreamReader, type StreamRange } from './stream-reader.js';
export { isRedisFull, StreamWriter, type Publication } from './stream-writer.js';
