// One whole record: opened in a list, or on a page of its own.

import { asHex, asText, fromBase64, hexDump, indented, isBinary, isJSON, marked } from '../data.js';
import { h, redraw } from '../dom.js';
import { bytes, count, number } from '../format.js';
import { badge, card, heading, topicLink } from '../parts.js';
import { here, link } from '../route.js';
import { ask } from '../search.js';

/** @typedef {import('../dom.js').Child} Child */
/** @typedef {{topic: string, partition: number | string, offset: number | string}} Address */
/** @typedef {{record?: object, error?: string, format: string, whole: boolean, copied?: string, drawn?: Element}} Opened */

/** More than this of a field, or of the headers, is drawn only on request. */
const shownBytes = 256 * 1024;
const shownHeaders = 500;

const formats = { json: 'JSON', text: 'Text', hex: 'Hex' };

/** @type {Map<string, Opened>} by the query that names each */
const opened = new Map();

/** @type {(at: Address) => string} */
const queryOf = ({ topic, partition, offset }) => String(new URLSearchParams({ topic, partition, offset }));

/** @type {(at: Address) => void} */
export const forget = (at) => opened.delete(queryOf(at));

/** @returns {Child} */
export function record() {
  const { params } = here();
  const at = { topic: params.get('topic'), partition: params.get('partition') ?? 0, offset: params.get('offset') ?? '' };
  return [
    heading([topicLink(at.topic), `, partition ${at.partition}, offset ${at.offset}`],
      h('a.button', { href: link('records', { ...at, start: 'offset' }) }, 'Browse from here')),
    card('', wholeRecord(at)),
  ];
}

/**
 * Fetches the record when it is first drawn.
 * @param {Address} at
 * @returns {Element}
 */
export function wholeRecord(at) {
  const query = queryOf(at);
  if (!opened.has(query)) {
    const fresh = { format: here().params.get('format') ?? '', whole: false };
    opened.set(query, fresh);
    ask(`api/whole-record?${query}`).then((record) => update(fresh, { record }), (error) => update(fresh, { error: error.message }));
  }
  const state = opened.get(query);
  if (!state.record) return state.error ? h('p.problem', { role: 'alert' }, state.error) : h('p.empty', 'Reading the record…');
  state.drawn ??= draw(query, state);
  return state.drawn.cloneNode(true);
}

/** @type {(state: Opened, changes: object) => void} */
function update(state, changes) {
  Object.assign(state, changes, { drawn: undefined });
  redraw();
}

/** @type {(query: string, state: Opened) => Element} */
function draw(query, state) {
  const { record: r, copied } = state;
  const copy = (what, label) => h('button', { type: 'button', 'data-copy': what }, copied === what ? '✓ Copied' : label);
  const value = dataOf(r.value);
  const format = formatOf(r.value, state.format);
  return h('div.whole', { 'data-record': query },
    h('div.toolbar',
      h('div.switch', { role: 'group', 'aria-label': 'Show as' }, Object.entries(formats).map(([name, label]) =>
        h('button', { type: 'button', 'data-format': name, 'aria-pressed': String(name === format) }, label))),
      h('div.buttons', value && copy('value', 'Copy value'), copy('record', 'Copy record'), copy('link', 'Copy link'),
        h('a.button', { href: `api/download?${query}`, download: true }, 'Download record'),
        value && h('a.button', { href: `api/download?${query}&part=value`, download: true }, 'Download value'))),
    copied === 'refused' && h('p.problem', { role: 'alert' }, 'The browser did not let the page copy. Download the record instead.'),
    r.undecoded && h('p.notice', badge('warning', 'Not decoded:'), ' ', r.undecoded),
    h('dl.parts',
      h('dt', 'Time'), h('dd', h('code', timeOf(r.timestamp)), r.aborted && [' ', badge('warning', 'aborted')]),
      part('Key', r.key, state, searchFor(r, 'key', r.key.json ?? r.key.data)),
      part('Value', r.value, state),
      h('dt', 'Headers', h('small', number(r.headers.length))), h('dd', headers(r, state))));
}

/** @type {(timestamp: number) => string} */
function timeOf(timestamp) {
  const date = new Date(timestamp);
  if (timestamp < 0) return 'none';
  return Number.isNaN(date.getTime()) ? String(timestamp) : `${date.toISOString()} (${timestamp})`;
}

/** @type {(field: {data: ?string, json: ?string}, format?: string) => ?Uint8Array} as decoded, except in hex */
function dataOf({ data, json }, format) {
  return data === null ? null : fromBase64(format === 'hex' ? data : json ?? data);
}

/** @type {(field: object, chosen: string) => string} */
function formatOf(field, chosen) {
  if (Object.hasOwn(formats, chosen)) return chosen;
  const text = asText(dataOf(field) ?? new Uint8Array());
  return isJSON(text) ? 'json' : isBinary(text) ? 'hex' : 'text';
}

/** @type {(name: string, field: object, state: Opened, beside?: Child) => Child} */
function part(name, field, state, beside) {
  const format = formatOf(field, state.format);
  const data = dataOf(field, format);
  if (data === null) return [h('dt', name), h('dd', h('em.quiet', 'null'))];
  const shown = state.whole ? data : data.subarray(0, shownBytes);
  const wanted = name === 'Value' && here().params.get('contains');
  const linkTo = (condition) => link('records', { topic: state.record.topic, field: condition });
  const content = {
    hex: () => hexDump(shown),
    text: () => marked(asText(shown), wanted),
    json: () => (isJSON(asText(data)) ? indented(asText(shown), wanted, linkTo) : marked(asText(shown), wanted)),
  }[format]();
  return [
    h('dt', name, h('small', bytes(fromBase64(field.data).length), field.json && ', decoded')),
    h('dd', h('div.line', data.length === 0 ? h('em.quiet', 'empty') : h(`pre.${format}`, content), beside),
      shown.length < data.length && h('button', { type: 'button', 'data-whole': true }, `Show all ${bytes(data.length)}`)),
  ];
}

/** @type {(r: object, state: Opened) => Child} */
function headers(r, { whole, format }) {
  if (r.headers.length === 0) return h('em.quiet', 'none');
  const show = (data) => (format === 'hex' || (format !== 'text' && isBinary(asText(data))) ? asHex(data) : asText(data));
  const shown = whole ? r.headers : r.headers.slice(0, shownHeaders);
  return [
    h('div.pairs', shown.map(([key, value]) => {
      const name = asText(fromBase64(key ?? ''));
      return [h('pre.name', name), h('div.line', value === null ? h('em.quiet', 'null') : h('pre', show(fromBase64(value))), searchFor(r, 'header', value, `${name}=`))];
    })),
    shown.length < r.headers.length && h('button', { type: 'button', 'data-whole': true }, `Show all ${count(r.headers.length, 'header')}`),
  ];
}

/** @type {(r: object, param: string, base64: ?string, prefix?: string) => Child} a link to the records that have the same */
function searchFor({ topic }, param, base64, prefix = '') {
  const text = base64?.length < 1000 && asText(fromBase64(base64));
  return text && !isBinary(text) && h('a.same', { href: link('records', { topic, [param]: prefix + text }), 'aria-label': `Find records with this ${param}` }, 'Find all');
}

/** @type {(query: string, what: string) => Promise<string>} */
async function textToCopy(query, what) {
  if (what === 'link') return new URL(`#/record?${query}`, location.href).href;
  if (what === 'value') {
    const { record: r, format } = opened.get(query);
    return formatOf(r.value, format) === 'hex' ? asHex(dataOf(r.value, 'hex')) : asText(dataOf(r.value));
  }
  const response = await fetch(`api/download?${query}`);
  return response.ok ? response.text() : Promise.reject(new Error(response.statusText));
}

document.addEventListener('click', async ({ target }) => {
  const query = target.closest('[data-record]')?.dataset.record;
  const { format, whole, copy } = target.closest('button')?.dataset ?? {};
  const state = opened.get(query);
  if (!state) return;
  if (format) update(state, { format, copied: '' });
  if (whole !== undefined) update(state, { whole: true });
  if (copy) {
    const copied = await textToCopy(query, copy).then((text) => navigator.clipboard.writeText(text)).then(() => copy, () => 'refused');
    update(state, { copied });
  }
});
window.addEventListener('hashchange', () => opened.clear());
