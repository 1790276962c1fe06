import { h } from '../dom.js';
import { bytes, number, time } from '../format.js';
import { badge, card, empty, heading, step, table, topicLink } from '../parts.js';
import { here } from '../route.js';

/** @typedef {import('../dom.js').Child} Child */

/** @type {Map<string, (data: Uint8Array) => string>} */
const formats = new Map([['text', asText], ['json', asJSON], ['hex', asHex]]);

/**
 * @param {object} page as topics.go sends it
 * @returns {Child}
 */
export function records(page) {
  const { params } = here();
  const format = formats.has(params.get('format')) ? params.get('format') : 'text';
  const show = (value) => field(value, formats.get(format));
  const part = (r, name) => {
    const { json, error } = (format !== 'hex' && page.decoded[r.offset]?.[name]) || {};
    if (json) return h('pre', format === 'json' ? asJSON(new TextEncoder().encode(json)) : json);
    return [show(r[name]), error && h('em.quiet', `Not decoded: ${error}`)];
  };
  const rows = page.records.map((r) => [
    number(r.offset), [h('time', r.timestamp < 0 ? '–' : time(r.timestamp)), r.aborted && badge('warning', 'aborted')], part(r, 'key'), part(r, 'value'),
    (r.headers ?? []).map((header) => h('div.header', field(header.key, asText), show(header.value))),
  ]);
  return [
    heading(['Records of ', topicLink(params.get('topic'))], fields(page, params, format)),
    h('nav.pager', { 'aria-label': 'Pages' },
      step(page.from > page.start, { offset: page.start }, 'Oldest'),
      step(page.from > page.start, { offset: Math.max(page.from - page.size, page.start) }, '← Older'),
      h('span.quiet', page.end > page.start && `Offsets ${number(page.start)} to ${number(page.end - 1)} can be read`),
      step(page.next < page.end, { offset: page.next }, 'Newer →'),
      params.has('offset') ? step(true, { offset: '' }, 'Follow the newest') : step(true, { offset: page.from }, 'Pause')),
    card('', h('div.records', rows.length > 0 ? table(['#Offset', 'Time', 'Key', 'Value', 'Headers'], rows) : empty('No records here.'))),
  ];
}

/** @type {(page: object, params: URLSearchParams, format: string) => Element} */
function fields(page, params, format) {
  return h('form.fields',
    h('label', 'Partition', h('input', { type: 'number', name: 'partition', min: 0, max: page.partitions - 1, value: params.get('partition') ?? 0 })),
    h('label', 'From offset', h('input', { type: 'number', name: 'offset', min: 0, placeholder: 'newest', value: params.get('offset') ?? '' })),
    h('label', 'Show as', h('select', { name: 'format' }, [...formats.keys()].map((name) =>
      h('option', { value: name, selected: name === format }, name === 'json' ? 'JSON' : name)))));
}

/**
 * @param {{start: string, size: number} | null} value its start is in base64
 * @param {(data: Uint8Array) => string} format
 * @returns {Child}
 */
function field(value, format) {
  if (value === null) return h('em.quiet', 'null');
  const data = Uint8Array.from(atob(value.start ?? ''), (c) => c.charCodeAt(0));
  return [h('pre', format(data)), data.length < value.size && h('em.quiet', `the first ${bytes(data.length)} of ${bytes(value.size)}`)];
}

/** @type {(data: Uint8Array) => string} */
function asText(data) {
  return new TextDecoder('utf-8', { ignoreBOM: true }).decode(data);
}

/**
 * Indents JSON by its tokens, since parsing it would round large numbers.
 * @type {(data: Uint8Array) => string}
 */
function asJSON(data) {
  const text = asText(data);
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newline = () => `\n${'  '.repeat(Math.min(depth, 20))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === '{' || token === '[') depth++;
    if (token === '}' || token === ']') depth--;
    if ('{[,'.includes(token)) return token + newline();
    if ('}]'.includes(token)) return newline() + token;
    return token === ':' ? ': ' : token.trim();
  });
}

/** @type {(data: Uint8Array) => string} */
function asHex(data) {
  return [...data].map((byte, i) => byte.toString(16).padStart(2, '0') + (i % 16 === 15 ? '\n' : ' ')).join('').trimEnd();
}
