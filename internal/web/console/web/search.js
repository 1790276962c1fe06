// A search of a topic's records: it asks the node for one step after another, and merges what they find.

/**
 * @typedef {{partition: number, from: number, to: number, reached?: number, problem?: string}} Range
 * @typedef {{partition: number, offset: number, timestamp: number, rank?: number}} Hit
 */

const pageSize = 50;
const liveRecords = 200;
const patienceMillis = 15000;

/** After this much it waits to be told to go on, so that a forgotten tab does not read a whole cluster. */
export const bytesPerRun = 4 * 1024 ** 3;

/** @type {(ranges: Range[]) => number} */
const offsetsIn = (ranges) => ranges.reduce((sum, r) => sum + r.to - r.from, 0);

/** @type {(hit: Hit) => string} */
export const idOf = (hit) => `${hit.partition}-${hit.offset}`;

export class Search {
  /** @type {Hit[]} all that were found, in order. Only the first `wanted` are shown. */
  hits = [];
  wanted = pageSize;
  /** @type {Range[] | undefined} what there was to search, and `left` what still is */
  ranges;
  /** @type {Range[]} */
  left = [];
  /** @type {Range[]} */
  failed = [];
  bytes = 0;
  /** Whether the last step ended to wait for the bucket. */
  loading = false;
  /** Offsets that a live search passed over to keep up. */
  skipped = 0;
  /** @type {'running' | 'idle' | 'stopped' | 'spent'} */
  state = 'idle';
  error = '';
  undecoded = '';
  #asking = new AbortController();
  /** @type {Map<number, number>} how far a live search has got in each partition */
  #ends = new Map();

  /**
   * @param {URLSearchParams} params
   * @param {() => void} changed
   */
  constructor(params, changed) {
    const start = params.get('start') || (params.get('offset') ? 'offset' : 'newest');
    Object.assign(this, { params, changed, start, live: start === 'live', backward: ['newest', 'before', 'live'].includes(start) });
  }

  /** @returns {Hit[]} */
  get shown() {
    return this.live ? this.hits : this.hits.slice(0, this.wanted);
  }

  /** @returns {boolean} */
  get hasMore() {
    return !this.ranges || this.left.length > 0 || this.hits.length > this.wanted;
  }

  /** @returns {number} from 0 to 1 */
  get progress() {
    return this.ranges ? 1 - offsetsIn([...this.left, ...this.failed]) / Math.max(offsetsIn(this.ranges), 1) : 0;
  }

  stop() {
    this.#asking.abort();
    this.state = 'stopped';
  }

  /** Goes on until the page is full, or else fills another. */
  async more() {
    if (this.#isFull()) this.wanted += pageSize;
    const limit = this.bytes + bytesPerRun;
    await this.#run(async () => {
      while (!this.#isFull() && (!this.ranges || this.left.length > 0)) {
        if (this.bytes >= limit) return 'spent';
        await this.#step(this.ranges && this.left);
      }
      return 'idle';
    });
  }

  /**
   * Searches what has arrived since the last call, newest first.
   * @param {Range[]} readable
   */
  async follow(readable) {
    const arrived = readable.filter((r) => !r.problem)
      .map((r) => ({ ...r, from: Math.max(r.from, this.#ends.get(r.partition) ?? r.to - pageSize) }));
    await this.#run(async () => {
      this.left = arrived.filter((r) => r.from < r.to);
      this.failed = readable.filter((r) => r.problem);
      for (let steps = 0; steps < liveRecords / pageSize && this.left.length > 0; steps++) await this.#step(this.left);
      if (this.#ends.size > 0) this.skipped += offsetsIn(this.left);
      for (const r of arrived) this.#ends.set(r.partition, this.failed.some((f) => f.partition === r.partition) ? r.from : r.to);
      this.hits = this.hits.slice(0, liveRecords);
      return 'idle';
    });
  }

  /** @param {() => Promise<string>} steps returns the state to end in */
  async #run(steps) {
    const { signal } = (this.#asking = new AbortController());
    this.state = 'running';
    this.error = '';
    try {
      this.state = await steps();
    } catch (error) {
      if (signal.aborted) return;
      this.state = 'idle';
      this.error = error.message;
    }
    this.changed();
  }

  /** @param {Range[] | undefined} ranges none for the first step */
  async #step(ranges) {
    const { signal } = this.#asking;
    const step = await ask(`api/search?${this.params}`, { signal, ...(ranges && { method: 'POST', body: JSON.stringify(ranges) }) });
    signal.throwIfAborted();
    this.ranges ??= step.ranges ?? [];
    this.left = step.left.filter((r) => !r.problem);
    this.failed.push(...step.left.filter((r) => r.problem));
    this.bytes += step.bytes;
    this.loading = Boolean(step.loading);
    this.undecoded ||= step.undecoded ?? '';
    this.#merge(step.hits);
    this.changed();
  }

  /** @type {(timestamp: number) => number} lower for what comes first */
  #rank = (timestamp) => (this.backward ? -timestamp : timestamp);

  /**
   * Keeps each partition in the order of its offsets, and interleaves the partitions by time.
   * @param {Hit[]} found
   */
  #merge(found) {
    const hits = [...new Map([...this.hits, ...found].map((hit) => [idOf(hit), hit])).values()];
    hits.sort((a, b) => a.partition - b.partition || this.#rank(a.offset - b.offset));
    hits.forEach((hit, i) => {
      hit.rank = Math.max(this.#rank(hit.timestamp), hits[i - 1]?.partition === hit.partition ? hits[i - 1].rank : -Infinity);
    });
    this.hits = hits.sort((a, b) => a.rank - b.rank);
  }

  /** @returns {boolean} whether no partition can still have a record that belongs on the page */
  #isFull() {
    const last = this.hits[this.wanted - 1];
    return last !== undefined && this.left.every((r) => r.reached !== undefined && this.#rank(r.reached) >= last.rank);
  }
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @returns {Promise<object>} the page that the node sends, or else an error for the user
 */
export async function ask(path, options = {}) {
  const signal = AbortSignal.any([options.signal, AbortSignal.timeout(patienceMillis)].filter(Boolean));
  const response = await fetch(path, { ...options, signal }).catch(() => Promise.reject(new Error('This node does not answer.')));
  const { page, error } = response.headers.get('Content-Type') === 'application/json' ? await response.json() : { error: await response.text() };
  if (error) throw new Error(error);
  return page;
}
