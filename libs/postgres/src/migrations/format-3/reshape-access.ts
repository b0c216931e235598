export const ACCESS = ``;
