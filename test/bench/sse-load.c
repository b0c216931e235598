/*
 * sse-load: a load generator for any Server-Sent Events server (Linux, HTTP/1.1, no TLS).
 *
 *   cc -O2 -o sse-load sse-load.c
 *
 * It opens the streams, publishes events at a fixed rate, finds each event's mark in the
 * bytes that the streams receive, and prints one line of JSON.
 *
 * Stream n listens on channel n % channels; event seq is sent to channel seq % channels.
 * The load is open loop: a mark carries the time its event was DUE, so time spent waiting
 * for a free publisher connection counts as latency and a slow server cannot hide it.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <getopt.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

static const char USAGE[] =
    "usage: sse-load --url URL [--pub-url URL] [options]\n"
    "  --url URL               stream URL; repeat to spread streams over servers\n"
    "  --header LINE           extra stream header; repeatable\n"
    "  --header-file FILE      stream header lines, taken in turn\n"
    "  --streams N             streams to open (100)\n"
    "  --channels N            channels to spread them over (1)\n"
    "  --pub-url URL           URL to POST events to; repeatable\n"
    "  --pub-header LINE       extra publish header; repeatable\n"
    "  --pub-header-file FILE  one publish header line per channel\n"
    "  --body TEXT             publish body, holding {mark} once ({mark})\n"
    "  --rate N                events per second (1)\n"
    "  --count N               events to publish (10)\n"
    "  --publishers N          keep-alive publisher connections (32)\n"
    "  --pid PID               server process to measure; repeatable\n"
    "  --connect-timeout S     seconds allowed for opening the streams (30)\n"
    "  --settle S              idle seconds before publishing (1)\n"
    "  --resume                publish first, then open the streams and time their catching up\n"
    "  --drain S               seconds to wait after the last event is due (5)\n"
    "URL paths, headers and the body expand {i} (channel), {seq} (event number) and {mark}.\n"
    "The lines \"begin\" and \"end\" on standard output bracket the part that is measured.\n"
    "Exits with 0 if every delivery arrived exactly once, 1 if not, 2 on a setup error.\n";

enum { MAX_LIST = 32, MAX_REQUEST = 65536, CONNECT_WINDOW = 128, BUCKETS = 64 * 128 };
#define SECOND 1000000000LL

typedef struct { char *host, *path; struct addrinfo *addr; } Url;

/* How to build one kind of request: subscribing or publishing. */
typedef struct {
  Url urls[MAX_LIST];
  char *headers[MAX_LIST], **channel_headers;
  int n_urls, n_headers, n_channel_headers;
} Target;

typedef enum { STATUS, HEADERS, BODY, CHUNK_SIZE, CHUNK_END, TRAILERS, DONE } Phase;

typedef struct {
  int fd, index, is_publisher, busy;  /* fd is -1 when closed; busy: awaiting a response */
  char *out;                          /* request bytes, until they are all sent */
  size_t out_len, out_sent;
  int64_t sent_at;
  Phase phase;                        /* response parser */
  int status, chunked, closing, line_len;
  int64_t remaining;                  /* in this chunk or body; -1 means until close */
  char line[48];                      /* start of the current line, which is all we need */
  int mark_state;                     /* mark scanner */
  uint64_t mark_seq, mark_ns;
} Conn;

static Target sub, pub;
static const char *body = "{mark}";
static int n_streams = 100, n_channels = 1, n_events = 10, n_publishers = 32;
static int pids[MAX_LIST], n_pids, epoll_fd, resume;
static double rate = 1, connect_timeout = 30, settle = 1, drain = 5;

static int connected, refused, dropped, published, accepted, rejected, n_complete;
static int64_t start, delivered, duplicates, misrouted, max_latency, histogram[BUCKETS];
static int64_t last_accepted_at, post_histogram[BUCKETS];
static int *awaited;            /* per event: streams that have yet to receive it */
static int64_t *time_to_all;    /* one entry per event that reached all its streams */
static uint8_t *seen;           /* one bit per stream and event of its channel */
static size_t events_per_channel;

/* ---- Utilities ---- */

static _Noreturn void die(const char *what, const char *detail) {
  fprintf(stderr, "sse-load: %s: %s\n", what, detail);
  exit(2);
}

static void *checked(void *p) {
  if (!p) die("allocation", strerror(errno));
  return p;
}

static int64_t clock_ns(clockid_t id) {
  struct timespec t;
  if (clock_gettime(id, &t)) die("clock_gettime", strerror(errno));
  return t.tv_sec * SECOND + t.tv_nsec;
}

static int64_t now(void) { return clock_ns(CLOCK_MONOTONIC); }
static int64_t due(int64_t seq) { return start + (int64_t)(seq * (SECOND / rate)); }
static double ratio(double a, double b) { return b > 0 ? a / b : 0; }

/* User plus system time of all threads: /proc/PID/stat's total, without its 10 ms rounding. */
static int64_t server_cpu_ns(void) {
  int64_t total = 0;
  clockid_t id;
  for (int i = 0; i < n_pids; i++) {
    if (clock_getcpuclockid(pids[i], &id)) die("--pid", "no such process");
    total += clock_ns(id);
  }
  return total;
}

static int64_t server_rss(void) {
  int64_t total = 0;
  for (int i = 0; i < n_pids; i++) {
    char path[64];
    long pages;
    snprintf(path, sizeof path, "/proc/%d/statm", pids[i]);
    FILE *f = fopen(path, "r");
    if (!f || fscanf(f, "%*d %ld", &pages) != 1) die(path, "cannot read");
    total += pages * sysconf(_SC_PAGESIZE);
    fclose(f);
  }
  return total;
}

/* ---- Deliveries ---- */

/* The histogram has 128 buckets per power of two, so percentiles are within 1%. */
static int bucket_of(int64_t ns) {
  int shift = ns < 256 ? 0 : 56 - __builtin_clzll(ns);
  return shift * 128 + (ns >> shift);
}

static double percentile_ms(const int64_t *counts, int64_t total, double fraction) {
  int64_t sum = 0;
  for (int b = 0; total && b < BUCKETS; b++)
    if ((sum += counts[b]) >= fraction * total)
      return (b < 256 ? b : (int64_t)(b % 128 + 128) << (b / 128 - 1)) / 1e6;
  return 0;
}

static void record(Conn *c, int64_t at) {
  uint64_t seq = c->mark_seq;
  if (seq >= (uint64_t)published || c->mark_ns != (uint64_t)due(seq)) return; /* another run's */
  if ((int)(seq % n_channels) != c->index % n_channels) { misrouted++; return; }
  size_t bit = c->index * events_per_channel + seq / n_channels;
  if (seen[bit / 8] & 1 << bit % 8) { duplicates++; return; }
  seen[bit / 8] |= 1 << bit % 8;

  int64_t latency = at - due(seq);
  delivered++;
  histogram[bucket_of(latency)]++;
  if (latency > max_latency) max_latency = latency;
  if (--awaited[seq] == 0) time_to_all[n_complete++] = latency;
}

/* Finds "@@<seq>:<ns>@@". The state is in the connection, so a mark may span reads or chunks. */
static void scan_marks(Conn *c, const char *p, const char *end, int64_t at) {
  enum { OUTSIDE, OPENING, OPENED, SEQ, NS, CLOSING };
  for (; p < end; p++) {
    if (c->mark_state == OUTSIDE && !(p = memchr(p, '@', end - p))) return;
    unsigned digit = *p - '0';
    int state = c->mark_state, next = OUTSIDE;
    if (digit < 10) {
      if (state == OPENED) c->mark_seq = c->mark_ns = 0, state = SEQ;
      if (state == SEQ) c->mark_seq = c->mark_seq * 10 + digit, next = SEQ;
      if (state == NS) c->mark_ns = c->mark_ns * 10 + digit, next = NS;
    } else if (*p == ':' && state == SEQ) {
      next = NS;
    } else if (*p == '@') {
      if (state == CLOSING) record(c, at);
      else next = state == NS ? CLOSING : state == OPENING || state == OPENED ? OPENED : OPENING;
    }
    c->mark_state = next;
  }
}

/* ---- HTTP responses ---- */

static int succeeded(Conn *c) { return c->status / 100 == 2; }

static void on_line(Conn *c, const char *line) {
  switch (c->phase) {
  case STATUS:
    c->status = strlen(line) > 9 ? atoi(line + 9) : 0;
    c->chunked = c->closing = 0;
    c->remaining = c->status == 204 ? 0 : -1;
    c->phase = HEADERS;
    break;
  case HEADERS:
    if (!strncasecmp(line, "content-length:", 15)) c->remaining = atoll(line + 15);
    if (!strncasecmp(line, "transfer-encoding:", 18)) c->chunked = !!strcasestr(line, "chunked");
    if (!strncasecmp(line, "connection:", 11)) c->closing = !!strcasestr(line, "close");
    if (*line) break;
    c->phase = c->chunked ? CHUNK_SIZE : c->remaining ? BODY : DONE;
    if (c->is_publisher) break;
    if (succeeded(c)) connected++, c->busy = 0;
    else c->phase = DONE;
    break;
  case CHUNK_SIZE:
    c->remaining = strtoll(line, NULL, 16);
    c->phase = c->remaining > 0 ? BODY : TRAILERS;
    break;
  case CHUNK_END: c->phase = CHUNK_SIZE; break;
  default: if (!*line) c->phase = DONE;
  }
}

static void parse(Conn *c, const char *p, const char *end, int64_t at) {
  while (p < end && c->phase != DONE) {
    if (c->phase == BODY) {
      int64_t n = c->remaining >= 0 && c->remaining < end - p ? c->remaining : end - p;
      if (!c->is_publisher) scan_marks(c, p, p + n, at);
      p += n;
      if (c->remaining > 0 && !(c->remaining -= n)) c->phase = c->chunked ? CHUNK_END : DONE;
      continue;
    }
    char ch = *p++;
    if (ch == '\n') {
      c->line[c->line_len] = 0;
      c->line_len = 0;
      on_line(c, c->line);
    } else if (ch != '\r' && c->line_len < (int)sizeof c->line - 1) {
      c->line[c->line_len++] = ch;
    }
  }
}

/* ---- Connections ---- */

static void watch(Conn *c, int op, uint32_t events) {
  struct epoll_event e = {events, {.ptr = c}};
  if (epoll_ctl(epoll_fd, op, c->fd, &e)) die("epoll_ctl", strerror(errno));
}

static void hang_up(Conn *c) {
  if (!c->is_publisher) c->busy ? refused++ : dropped++;
  else if (c->busy) c->phase == BODY && c->remaining < 0 && succeeded(c) ? accepted++ : rejected++;
  close(c->fd);
  free(c->out);
  *c = (Conn){.fd = -1, .index = c->index, .is_publisher = c->is_publisher};
}

static void dial(Conn *c, struct addrinfo *addr) {
  int on = 1;
  struct linger reset = {1, 0}; /* no TIME_WAIT, or repeated runs exhaust the local ports */
  c->fd = socket(addr->ai_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
  if (c->fd < 0) die("socket", strerror(errno));
  setsockopt(c->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  connect(c->fd, addr->ai_addr, addr->ai_addrlen); /* a failure surfaces in send() */
  watch(c, EPOLL_CTL_ADD, EPOLLIN);
}

/* Sends what it can of the pending request; `waiting` says whether EPOLLOUT is being watched. */
static void flush(Conn *c, int waiting) {
  ssize_t n = send(c->fd, c->out + c->out_sent, c->out_len - c->out_sent, MSG_NOSIGNAL);
  if (n < 0 && errno != EAGAIN) { hang_up(c); return; }
  if (n > 0) c->out_sent += n;
  int more = c->out_sent < c->out_len;
  if (more != waiting) watch(c, EPOLL_CTL_MOD, more ? EPOLLIN | EPOLLOUT : EPOLLIN);
  if (!more) free(c->out), c->out = NULL;
}

static void receive(Conn *c) {
  static char buffer[1 << 18];
  ssize_t n = recv(c->fd, buffer, sizeof buffer, 0);
  if (n < 0 && errno == EAGAIN) return;
  if (n <= 0) { hang_up(c); return; }
  parse(c, buffer, buffer + n, now());
  if (c->phase != DONE) return;
  if (c->is_publisher && c->busy) {
    succeeded(c) ? accepted++ : rejected++;
    last_accepted_at = now();
    post_histogram[bucket_of(last_accepted_at - c->sent_at)]++;
    c->busy = 0;
    c->phase = STATUS;
    if (!c->closing && !c->out) return;
  }
  hang_up(c);
}

/* Handles one batch of ready sockets, small enough to keep publishing on schedule. */
static void poll_once(int timeout_ms) {
  struct epoll_event events[64];
  int n = epoll_wait(epoll_fd, events, 64, timeout_ms);
  for (int i = 0; i < n; i++) {
    Conn *c = events[i].data.ptr;
    if (!c) continue; /* the publish timer, which only has to wake us */
    if (events[i].events & EPOLLOUT && c->out) flush(c, 1);
    if (events[i].events & ~EPOLLOUT && c->fd >= 0) receive(c);
  }
}

/* ---- HTTP requests ---- */

typedef struct { char data[MAX_REQUEST]; size_t len; } Text;

static void append(Text *t, const char *s, size_t n) {
  if (t->len + n > sizeof t->data) die("request", "larger than 64 KiB");
  memcpy(t->data + t->len, s, n);
  t->len += n;
}

static void expand(Text *t, const char *s, int seq) {
  for (;;) {
    char value[64] = "{";
    size_t plain = strcspn(s, "{");
    append(t, s, plain);
    if (!*(s += plain)) return;
    if (!strncmp(s, "{i}", 3)) s += 3, sprintf(value, "%d", seq % n_channels);
    else if (!strncmp(s, "{seq}", 5)) s += 5, sprintf(value, "%d", seq);
    else if (!strncmp(s, "{mark}", 6)) s += 6, sprintf(value, "@@%d:%lld@@", seq, (long long)due(seq));
    else s++;
    append(t, value, strlen(value));
  }
}

/* Subscribes stream number `seq`, or publishes event number `seq`. */
static void request(Conn *c, int seq) {
  static Text text, payload;
  Target *target = c->is_publisher ? &pub : &sub;
  Url *url = &target->urls[c->index % target->n_urls];
  char last[64] = "Accept: text/event-stream";
  text.len = payload.len = 0;
  if (c->is_publisher) {
    expand(&payload, body, seq);
    sprintf(last, "Content-Length: %zu", payload.len);
  }
  const char *head[] = {c->is_publisher ? "POST " : "GET ", url->path, " HTTP/1.1\r\nHost: ", url->host};
  for (int i = 0; i < 4; i++) expand(&text, head[i], seq);
  append(&text, "\r\n", 2);
  for (int i = 0; i < target->n_headers; i++) {
    expand(&text, target->headers[i], seq);
    append(&text, "\r\n", 2);
  }
  if (target->channel_headers) {
    expand(&text, target->channel_headers[seq % target->n_channel_headers], seq);
    append(&text, "\r\n", 2);
  }
  append(&text, last, strlen(last));
  append(&text, "\r\n\r\n", 4);
  append(&text, payload.data, payload.len);

  if (c->fd < 0) dial(c, url->addr);
  c->out = memcpy(checked(malloc(text.len)), text.data, text.len);
  c->out_len = text.len;
  c->out_sent = 0;
  c->busy = 1;
  c->sent_at = now();
  flush(c, 0);
}

/* ---- Options ---- */

static int next_slot(int *count) {
  if (*count == MAX_LIST) die("options", "one is repeated too often");
  return (*count)++;
}

static void add_url(Target *t, char *s) {
  if (strncmp(s, "http://", 7)) die(s, "expected http://host[:port]/path");
  Url *url = &t->urls[next_slot(&t->n_urls)];
  char *slash = strchrnul(s + 7, '/');
  url->host = checked(strndup(s + 7, slash - s - 7));
  url->path = *slash ? slash : "/";
  char *name = checked(strdup(url->host)), *port = strchr(name, ':');
  if (port) *port++ = 0;
  struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  int error = getaddrinfo(name, port ? port : "80", &hints, &url->addr);
  if (error) die(s, gai_strerror(error));
  free(name);
}

static void read_header_file(Target *t, const char *path) {
  FILE *f = fopen(path, "r");
  if (!f) die(path, strerror(errno));
  char *line = NULL;
  for (size_t size = 0; getline(&line, &size, f) > 0;) {
    line[strcspn(line, "\r\n")] = 0;
    if (!*line) continue;
    t->channel_headers = checked(reallocarray(t->channel_headers, t->n_channel_headers + 1, sizeof line));
    t->channel_headers[t->n_channel_headers++] = checked(strdup(line));
  }
  if (!t->n_channel_headers) die(path, "holds no header");
  free(line);
  fclose(f);
}

static double number(const char *s, double min) {
  char *end;
  double value = strtod(s, &end);
  if (end == s || *end || !(value >= min && value <= 1e8)) die(s, "not a number in range");
  return value;
}

static void parse_options(int argc, char **argv) {
  static const struct option options[] = {
      {"url", 1, 0, 'u'},     {"header", 1, 0, 'h'},     {"header-file", 1, 0, 'f'},
      {"pub-url", 1, 0, 'U'}, {"pub-header", 1, 0, 'H'}, {"pub-header-file", 1, 0, 'F'},
      {"streams", 1, 0, 'n'}, {"channels", 1, 0, 'c'},   {"publishers", 1, 0, 'P'},
      {"body", 1, 0, 'b'},    {"rate", 1, 0, 'r'},       {"count", 1, 0, 'e'},
      {"settle", 1, 0, 's'},  {"drain", 1, 0, 'd'},      {"connect-timeout", 1, 0, 't'},
      {"pid", 1, 0, 'p'},     {"resume", 0, 0, 'R'},     {0}};
  for (int o; (o = getopt_long(argc, argv, "", options, NULL)) != -1;) {
    Target *t = o == 'U' || o == 'H' || o == 'F' ? &pub : &sub;
    switch (o) {
    case 'u': case 'U': add_url(t, optarg); break;
    case 'h': case 'H': t->headers[next_slot(&t->n_headers)] = optarg; break;
    case 'f': case 'F': read_header_file(t, optarg); break;
    case 'n': n_streams = number(optarg, 1); break;
    case 'c': n_channels = number(optarg, 1); break;
    case 'P': n_publishers = number(optarg, 1); break;
    case 'b': body = optarg; break;
    case 'r': rate = number(optarg, 0.01); break;
    case 'e': n_events = number(optarg, 0); break;
    case 's': settle = number(optarg, 0); break;
    case 'd': drain = number(optarg, 0); break;
    case 't': connect_timeout = number(optarg, 0); break;
    case 'p': pids[next_slot(&n_pids)] = number(optarg, 1); break;
    case 'R': resume = 1; break;
    default: fputs(USAGE, stderr), exit(2);
    }
  }
  if (!sub.n_urls || optind < argc) fputs(USAGE, stderr), exit(2);
  if (!pub.n_urls) n_events = 0;
  if (n_channels > n_streams) die("--channels", "more channels than streams");
  if ((sub.channel_headers && sub.n_channel_headers < n_channels) ||
      (pub.channel_headers && pub.n_channel_headers < n_channels))
    die("header file", "fewer lines than channels");
}

/* ---- The run ---- */

static void announce(const char *line) { puts(line), fflush(stdout); }

static Conn *new_conns(int count, int is_publisher) {
  Conn *conns = checked(calloc(count, sizeof *conns));
  for (int i = 0; i < count; i++) conns[i] = (Conn){.fd = -1, .index = i, .is_publisher = is_publisher};
  return conns;
}

static void idle(double seconds) {
  for (int64_t end = now() + seconds * SECOND; now() < end;) poll_once(10);
}

/* Opens a few streams at a time, so that the server's accept queue does not overflow. */
static void open_streams(Conn *streams) {
  int64_t deadline = now() + connect_timeout * SECOND;
  for (int next = 0; connected + refused < n_streams && now() < deadline; poll_once(10))
    for (; next < n_streams && next - connected - refused < CONNECT_WINDOW; next++)
      request(&streams[next], next);
}

/* Publishes until all is delivered or time runs out. Returns the CPU time that took. */
static int64_t publish_events(Conn *publishers, int64_t expected) {
  int timer = timerfd_create(CLOCK_MONOTONIC, 0), turn = 0;
  epoll_ctl(epoll_fd, EPOLL_CTL_ADD, timer, &(struct epoll_event){EPOLLIN | EPOLLET, {0}});
  start = now() + SECOND / 100;
  int64_t deadline = due(n_events - 1) + drain * SECOND, armed = 0;
  int64_t cpu = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
  for (int64_t t; (t = now()) < deadline && (delivered < expected || accepted + rejected < n_events);) {
    for (int tried = 0; tried < n_publishers && published < n_events && due(published) <= t; tried++) {
      Conn *c = &publishers[turn];
      turn = (turn + 1) % n_publishers;
      if (!c->busy) request(c, published++);
    }
    if (published < n_events && armed != due(published)) {
      armed = due(published);
      struct itimerspec when = {.it_value = {armed / SECOND, armed % SECOND}};
      timerfd_settime(timer, TFD_TIMER_ABSTIME, &when, NULL);
    }
    poll_once(10);
  }
  close(timer);
  return clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu;
}

static int compare(const void *a, const void *b) {
  int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
  return (x > y) - (x < y);
}

static int time_resume(Conn *streams, Conn *publishers, int64_t expected) {
  publish_events(publishers, 0);
  idle(settle);
  announce("begin");
  int64_t began = now();
  open_streams(streams);
  while (delivered < expected && now() < began + connect_timeout * SECOND) poll_once(10);
  double caught_up_ms = (now() - began) / 1e6;
  announce("end");
  idle(0.1);
  printf("{\"connected\":%d,\"expected\":%lld,\"delivered\":%lld,\"duplicates\":%lld,\"misrouted\":%lld,"
         "\"caught_up_ms\":%.0f}\n", connected, (long long)expected, (long long)delivered,
         (long long)duplicates, (long long)misrouted, caught_up_ms);
  return connected < n_streams || delivered < expected || duplicates || misrouted;
}

int main(int argc, char **argv) {
  parse_options(argc, argv);
  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  epoll_fd = epoll_create1(0);

  events_per_channel = n_events / n_channels + 1;
  seen = checked(calloc(n_streams * events_per_channel / 8 + 1, 1));
  awaited = checked(calloc(n_events + 1, sizeof *awaited));
  time_to_all = checked(calloc(n_events + 1, sizeof *time_to_all));
  int64_t expected = 0;
  for (int seq = 0; seq < n_events; seq++)
    expected += awaited[seq] = n_streams / n_channels + (seq % n_channels < n_streams % n_channels);

  Conn *streams = new_conns(n_streams, 0), *publishers = new_conns(n_publishers, 1);
  if (resume) return time_resume(streams, publishers, expected);
  int64_t rss_empty = server_rss(), connect_ns = now();
  open_streams(streams);
  connect_ns = now() - connect_ns;
  idle(settle);
  int64_t rss_idle = server_rss();

  for (int i = 0; n_events && i < n_publishers; i++) dial(&publishers[i], pub.urls[i % pub.n_urls].addr);
  idle(0.05);
  announce("begin");
  int64_t cpu = server_cpu_ns(), elapsed = now();
  int64_t own_work = n_events && connected ? publish_events(publishers, expected) : 0;
  cpu = server_cpu_ns() - cpu;
  elapsed = now() - elapsed;
  announce("end");
  idle(0.1); /* lets late duplicates arrive */

  /* Events that never reached all their streams rank last; null if the median is one of them. */
  char median[32] = "null";
  qsort(time_to_all, n_complete, sizeof *time_to_all, compare);
  if (n_events / 2 < n_complete)
    sprintf(median, "%.3f", (time_to_all[(n_events - 1) / 2] + time_to_all[n_events / 2]) / 2e6);

  printf("{\"streams\":%d,\"connected\":%d,\"dropped\":%d,\"connect_ms\":%.0f,", n_streams, connected,
         dropped, connect_ns / 1e6);
  printf("\"events\":%d,\"published\":%d,\"accepted\":%d,\"rejected\":%d,", n_events, published, accepted,
         rejected);
  printf("\"expected\":%lld,\"delivered\":%lld,\"missing\":%lld,\"duplicates\":%lld,\"misrouted\":%lld,",
         (long long)expected, (long long)delivered, (long long)(expected - delivered),
         (long long)duplicates, (long long)misrouted);
  printf("\"p50_ms\":%.3f,\"p99_ms\":%.3f,\"max_ms\":%.3f,\"reach_all_ms\":%s,\"elapsed_s\":%.2f,",
         percentile_ms(histogram, delivered, 0.5), percentile_ms(histogram, delivered, 0.99),
         max_latency / 1e6, median, elapsed / 1e9);
  printf("\"cpu_us_per_delivery\":%.3f,\"rss_bytes_per_stream\":%.0f,\"rss_idle_mb\":%.1f,",
         ratio(cpu / 1e3, delivered), ratio(rss_idle - rss_empty, connected), rss_idle / 1e6);
  printf("\"post_p50_ms\":%.3f,\"post_p99_ms\":%.3f,\"publish_s\":%.3f,", percentile_ms(post_histogram, accepted, 0.5),
         percentile_ms(post_histogram, accepted, 0.99), (last_accepted_at - start) / 1e9);
  printf("\"server_busy\":%.2f,\"generator_busy\":%.2f}\n", ratio(cpu, elapsed), ratio(own_work, elapsed));
  fflush(stdout);
  return connected < n_streams || delivered < expected || duplicates || misrouted;
}
