// A topic's records, across its partitions.

import { asHex, asText, fromBase64, isBinary, marked } from '../data.js';
import { h, redraw } from '../dom.js';
import { bytes, count, duration, number, time } from '../format.js';
import { badge, heading, partitionLink, topicLink } from '../parts.js';
import { here, link } from '../route.js';
import { Search, bytesPerRun, idOf } from '../search.js';
import { forget, wholeRecord } from './record.js';
import { command, isFiltered, searchForm } from './records-form.js';

/** @typedef {import('../dom.js').Child} Child */

const shownNotices = 3;

/** @type {Search | undefined} */
let search;
/** @type {object | undefined} the last page whose offsets a live search was given */
let followed;
/** @type {Set<string>} the records that are shown whole */
const open = new Set();

/**
 * @param {object} page as records.go sends it
 * @returns {Child}
 */
export function records(page) {
  const { params } = here();
  const top = [heading(['Records of ', topicLink(params.get('topic'))]), searchForm(page.partitions)];
  if (page.problem) return [top, h('p.problem', { role: 'alert' }, page.problem)];
  keepSearching(params, page);
  return [
    top,
    h('div.notices', { id: 'notices' }, held(page.held), unread(search.failed),
      search.undecoded && notice('Not decoded:', `${search.undecoded}. Such records are shown and searched as bytes.`),
      search.error && h('p.problem', { role: 'alert' }, search.error)),
    h('section.card.results', { id: 'results' }, statusBar(page), list(search.shown), foot()),
    h('p.quiet.command', 'The same filters from a shell: ', h('code', command(params))),
  ];
}

/** @type {(params: URLSearchParams, page: object) => void} */
function keepSearching(params, page) {
  if (!search) {
    search = new Search(params, redraw);
    if (!search.live) search.more();
  }
  if (search.live && search.state === 'idle' && page !== followed) search.follow((followed = page).readable);
}

/** @type {(title: string, ...text: Child[]) => Element} */
const notice = (title, ...text) => h('p.notice', badge('warning', title), ' ', text);

/** @type {(notices: Element[], noun: string) => Child} */
const folded = (notices, noun) => [notices.slice(0, shownNotices),
  notices.length > shownNotices && h('details', h('summary', `${count(notices.length - shownNotices, `more ${noun}`)}`), notices.slice(shownNotices))];

/** @type {(transactions: object[]) => Child} */
function held(transactions) {
  return folded(transactions.map((t) => notice('Held back:',
    `${count(t.end - t.start, 'offset')} of `, partitionLink(search.params.get('topic'), t.partition), `, from ${number(t.start)} on. Producer ${t.producerId}`,
    t.transactionalId && [' (', h('code', t.transactionalId), ')'], ' has a transaction open there',
    t.since > 0 ? ` since ${time(t.since)}, for ${duration(t.seconds)}` : t.timestamp >= 0 && `, whose first record is dated ${time(t.timestamp)}`,
    '. See ', h('code', 'tidemark transactions blocking'), '.')), 'open transaction');
}

/** @type {(failed: object[]) => Child} */
function unread(failed) {
  return folded([...Map.groupBy(failed, (r) => r.problem)].map(([problem, ranges]) =>
    notice('Not searched:', `partition${ranges.length > 1 ? 's' : ''} ${ranges.map((r) => r.partition).join(', ')}: ${problem}.`)), 'problem');
}

/** @type {(action: string, label: string, kind?: string) => Element} */
const button = (action, label, kind = 'plain') => h(`button.${kind}`, { type: 'button', 'data-search': action }, label);

/** @type {(page: object) => Element} */
function statusBar({ readable }) {
  const { state, live, ranges } = search;
  const ends = new Map(ranges?.map((r) => [r.partition, r.to]));
  const stale = !live && search.start !== 'before' && readable.some((r) => r.to > (ends.get(r.partition) ?? (ranges ? 0 : Infinity)));
  const interrupted = state === 'stopped' || state === 'spent' || (search.error && !live);
  let action = stale && button('again', 'Look for new records');
  if (interrupted) action = button('more', live ? 'Resume' : 'Continue', 'primary');
  else if (live || state === 'running') action = button('stop', live ? 'Pause' : 'Stop');
  return h('div.status',
    h('p', { id: 'found', role: !live && state !== 'running' && 'status' }, live ? liveSummary() : summary()),
    !live && (state === 'running' || interrupted) && h('progress', { id: 'progress', value: search.progress, 'aria-label': 'Share searched' }),
    h('div', { id: 'action' }, action));
}

/** @returns {Child} */
function summary() {
  const { state, shown, hasMore, failed } = search;
  const filtered = isFiltered(search.params);
  const found = h('strong', filtered ? `${number(shown.length)} found` : count(shown.length, 'record'));
  const read = `${Math.floor(100 * search.progress)}% searched, ${bytes(search.bytes)}`;
  if (state === 'running') return [found, ` so far · ${read}`, search.loading && ' · waiting for the bucket'];
  if (state === 'stopped') return [found, ` · stopped at ${read}`];
  if (state === 'spent') return [found, ` · ${read} · it pauses after each ${bytes(bytesPerRun)}`];
  if (hasMore) return [found, search.backward ? ', newest first' : ', oldest first', filtered && ` · ${read}`];
  if (failed.length > 0) return [found, ` · ${count(failed.length, 'partition')} could not be searched`];
  return [found, filtered ? ` · searched to the end, ${bytes(search.bytes)}` : ' · that is all'];
}

/** @returns {Child} */
function liveSummary() {
  return [search.state === 'stopped' ? badge('note', 'Paused') : h('span.badge.good', h('span.pulse'), 'Live'), ` · the newest ${count(search.hits.length, 'record')}`,
    search.skipped > 0 && ` · ${count(search.skipped, 'offset')} passed over to keep up`];
}

/** @returns {Child} */
function foot() {
  const { live, state, hasMore, shown } = search;
  if (!live && hasMore && shown.length > 0) {
    return h('div.foot', { id: 'foot' }, state === 'running' ? button('stop', 'Stop') : button('more', search.backward ? 'Older' : 'Newer'));
  }
  if (shown.length > 0) return null;
  if (live) return h('p.empty', 'Waiting for records…');
  return !hasMore && search.failed.length === 0 && h('p.empty', isFiltered(search.params) ? 'No record passes these filters.' : 'No records here.');
}

/** @type {(hits: object[]) => Element} */
function list(hits) {
  return h('ol.hits',
    hits.length > 0 && h('li.titles', { id: 'titles', 'aria-hidden': 'true' },
      h('div.hit', ['Time', 'Partition', 'Offset', 'Key', 'Value'].map((title) => h('span', title)))),
    hits.map(row));
}

/** @type {(hit: object) => Element} */
function row(hit) {
  const at = { topic: search.params.get('topic'), partition: hit.partition, offset: hit.offset };
  const isOpen = open.has(idOf(hit));
  const more = hit.headerCount - hit.headers.length;
  return h(isOpen ? 'li.open' : 'li', { id: `record-${idOf(hit)}` },
    h('div.hit', { 'data-hit': idOf(hit) },
      h('button.toggle', { type: 'button', 'aria-expanded': String(isOpen), 'aria-label': `Partition ${hit.partition}, offset ${hit.offset}` },
        h('time', hit.timestamp < 0 ? 'no time' : time(hit.timestamp))),
      h('span.partition', hit.partition),
      h('span.offset', h('a', { href: link('record', at), tabindex: -1 }, number(hit.offset))),
      h('code.hit-key', excerpt(hit.key)),
      h('div.hit-value', h('code', hit.aborted && [badge('warning', 'aborted'), ' '], excerpt(hit.value, search.params.get('contains'))),
        hit.headerCount > 0 && h('div.chips', hit.headers.map(([name, value]) => h('span', excerpt(name), '=', excerpt(value))), more > 0 && h('span', `+${number(more)}`)))),
    isOpen && wholeRecord(at));
}

/** @type {(field: ?{data: string, from?: number, size: number}, wanted?: string) => Child} */
function excerpt(field, wanted) {
  if (field === null) return h('em.quiet', 'null');
  const { from = 0, size } = field;
  const data = fromBase64(field.data);
  const text = asText(data);
  if (isBinary(text) && !wanted) return h('span.quiet', asHex(data));
  return [from > 0 && '…', marked(text, wanted), from + data.length < size && '…'];
}

/** @type {(id: string) => void} */
function toggle(id) {
  const [partition, offset] = id.split('-');
  if (open.delete(id)) return forget({ topic: search.params.get('topic'), partition, offset });
  open.add(id);
  if (search.live) search.stop(); // Or the record would move away while it is being read.
}

function reset() {
  search?.stop();
  search = followed = undefined;
  open.clear();
}

const actions = {
  stop: () => search.stop(),
  more: () => (search.live ? (search.state = 'idle') : search.more()),
  again: () => window.dispatchEvent(new HashChangeEvent('hashchange')),
};

document.addEventListener('click', ({ target }) => {
  const action = target.closest('[data-search]')?.dataset.search;
  const hit = !target.closest('a') && (target.closest('.toggle') || getSelection().isCollapsed) && target.closest('[data-hit]')?.dataset.hit;
  if (!search || !(action || hit)) return;
  if (action) actions[action]();
  else toggle(hit);
  redraw();
});

document.addEventListener('keydown', (event) => {
  if (here().page !== 'records' || event.ctrlKey || event.metaKey || event.altKey || event.target.matches('input, select')) return;
  const toggles = [...document.querySelectorAll('.hits .toggle')];
  const at = toggles.indexOf(event.target);
  const to = { '/': document.querySelector('[name=contains]'), ArrowDown: at >= 0 && toggles[at + 1], ArrowUp: at >= 0 && toggles[at - 1] }[event.key];
  if (!to) return;
  event.preventDefault();
  to.focus();
});

window.addEventListener('hashchange', reset);
