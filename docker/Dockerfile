# One image for every role: its arguments are those of `runfeed`. From the repository's root:
#   docker build -f docker/Dockerfile -t runfeed .
ARG BASE=node:22-bookworm-slim

FROM ${BASE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build

FROM ${BASE} AS dependencies
WORKDIR /app
COPY package.json package-lock.json ./
# npm keeps TypeScript as an optional peer of @nestjs/swagger, whose compiler plugin alone uses it.
RUN npm ci --omit=dev --ignore-scripts --no-audit --no-fund \
  && rm -rf node_modules/typescript node_modules/.bin

FROM ${BASE}
RUN rm -rf /usr/local/lib/node_modules /usr/local/include /opt/yarn* \
  /usr/local/bin/npm /usr/local/bin/npx /usr/local/bin/corepack /usr/local/bin/yarn /usr/local/bin/yarnpkg
WORKDIR /app
# The files stay root's, so a role cannot change its own code even where the file system is writable.
COPY --from=dependencies /app ./
COPY --from=build /app/dist dist
ENV NODE_ENV=production HOST=0.0.0.0 PORT=8080
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 1000:1000
EXPOSE 8080
# No shell comes between, so SIGTERM reaches Node and starts the drain.
ENTRYPOINT ["node", "/app/dist/apps/cli/src/main.js"]
CMD ["--help"]
