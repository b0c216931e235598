import { readdirSync, readFileSync } from 'node:fs';
import { extname } from 'node:path';
import { Controller, Get, NotFoundException, Param, Res } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { Public, Undocumented } from '#runtime';

const BUILT = new URL('../../console/', import.meta.url);

const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
};

const SECURITY_HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
};

/** The console's few files are held in memory and looked up by name, so no request can name a path on disk. */
function readBuiltFiles(): Map<string, Buffer> {
  const names = ['index.html', ...readdirSync(new URL('assets', BUILT)).map((name) => `assets/${name}`)];
  return new Map(names.map((name) => [name, readFileSync(new URL(name, BUILT))]));
}

@Public()
@Undocumented()
@Controller()
export class ConsoleController {
  private files?: Map<string, Buffer>;

  @Get()
  page(@Res() reply: FastifyReply): void {
    this.send(reply, 'index.html', 'no-cache');
  }

  /** An asset can be cached for ever, because its name contains its hash. */
  @Get('assets/:name')
  asset(@Res() reply: FastifyReply, @Param('name') name: string): void {
    this.send(reply, `assets/${name}`, 'public, max-age=31536000, immutable');
  }

  private send(reply: FastifyReply, name: string, cacheControl: string): void {
    const file = (this.files ??= readBuiltFiles()).get(name);
    if (!file) throw new NotFoundException();
    const type = TYPES[extname(name)] ?? 'application/octet-stream';
    reply.headers({ ...SECURITY_HEADERS, 'content-type': type, 'cache-control': cacheControl }).send(file);
  }
}
