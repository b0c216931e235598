export const SUBSCRIPTIONS = ``;
