// What a page reads from the API, kept current for as long as the page is open and in sight.

import { Refusal, Unreachable, batches, get, news, open, queryOf } from "./api.js";
import { redraw } from "./dom.js";
import { session } from "./session.js";

export const LIVE = 2000;
export const SLOW = 6000;
const RETRY = 1000;
// A slow answer is asked for less often, so an open console takes little of the server's time.
const REST_PER_WORK = 8;
const LONGEST_REST = 30_000;
const MOST_REMEMBERED = 40;

// Lets a page show at once what another has just read.
const remembered = new Map();
news.addEventListener("changed", () => remembered.clear());

export class View {
  #closing = new AbortController();

  close() {
    this.#closing.abort();
  }

  /** A view that closes with this one, or sooner. */
  part() {
    const part = new View();
    this.#closing.signal.addEventListener("abort", () => part.close());
    return part;
  }

  /** A source, `{value, error}`, that holds the latest answer. */
  watch(target, params, every = SLOW) {
    const key = `${session.token} ${target}${queryOf(params)}`;
    const source = this.poll(async () => {
      const value = await get(target, params);
      remembered.delete(key);
      remembered.set(key, value);
      if (remembered.size > MOST_REMEMBERED) remembered.delete(remembered.keys().next().value);
      return value;
    }, every);
    source.value = remembered.get(key);
    return source;
  }

  /** A source for a list that the server pages. `read(cursor)` gives a page, with the `next` cursor. */
  pages(read, every = SLOW) {
    // Those of the pages that led here, since a cursor leads only forward.
    let cursors = [];
    const source = this.poll(() => read(cursors.at(-1)), every);
    const turn = (to) => {
      cursors = to;
      source.refresh();
    };
    return Object.assign(source, {
      isFirst: () => !cursors.length,
      restart: () => turn([]),
      back: () => turn(cursors.slice(0, -1)),
      // Until the page has come, a second press would note the same cursor again.
      forward: () => turn([...new Set([...cursors, source.value.next])]),
    });
  }

  /** The same for any way of reading. The source's `refresh()` reads again at once. */
  poll(read, every = SLOW) {
    const source = { value: undefined, error: null };
    this.#repeat(source, async () => {
      const started = performance.now();
      source.value = await read();
      source.error = null;
      return Math.max(every, Math.min((performance.now() - started) * REST_PER_WORK, LONGEST_REST));
    });
    return source;
  }

  /** Hands each batch of a stream to `take`. After a break, `params()` says where to go on. */
  follow(target, params, take, begin = () => {}) {
    const source = { value: undefined, error: null };
    let stream;
    // A browser has six connections for all tabs, so a hidden tab gives its own up.
    const stop = () => stream?.abort();
    const { signal } = this.#closing;
    document.addEventListener("visibilitychange", stop, { signal });
    signal.addEventListener("abort", stop);
    this.#repeat(source, async () => {
      stream = new AbortController();
      const response = await open("GET", target, params(), { signal: stream.signal });
      Object.assign(source, { value: true, error: null });
      begin(response);
      redraw();
      for await (const batch of batches(response)) {
        take(batch);
        redraw();
        await new Promise((resolve) => setTimeout(resolve, 100));
      }
      return RETRY;
    });
    const { refresh } = source;
    source.refresh = () => (stop(), refresh());
    return source;
  }

  async #repeat(source, step) {
    const { signal } = this.#closing;
    let isDue, wake;
    const refresh = () => {
      isDue = true;
      wake?.();
    };
    source.refresh = refresh;
    news.addEventListener("changed", refresh, { signal });
    document.addEventListener("visibilitychange", refresh, { signal });
    while (!signal.aborted && session.token) {
      isDue = false;
      const rest = document.hidden
        ? LONGEST_REST
        : await step().catch((error) => failed(source, error));
      redraw();
      if (!isDue) await new Promise((resolve) => setTimeout((wake = resolve), rest));
    }
  }
}

function failed(source, error) {
  if (error instanceof Unreachable) return RETRY;
  if (!(error instanceof Refusal)) throw error;
  source.error = error;
  // What was read before is still worth showing while the trouble is the server's.
  if (error.status < 500) source.value = undefined;
  return error.status < 500 ? SLOW : LIVE;
}
