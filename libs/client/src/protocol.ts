// The protocol's types. It takes no code, so no server code enters users' bundles. In the package
// `@runfeed/client`, this file's types are written out, which spares its users zod.
export type * from '../../protocol/src/index.js';
