// The form of a search. Its fields become the page's address when it is sent.

import { h, redraw } from '../dom.js';
import { here } from '../route.js';

/** @typedef {import('../dom.js').Child} Child */

const starts = { newest: 'Newest first', oldest: 'Oldest first', live: 'Live', since: 'From a time', before: 'Back from a time', offset: 'From an offset' };
const filters = ['contains', 'key', 'header', 'field'];

/** @type {URLSearchParams | undefined} what has been typed, and not sent yet */
let draft;

/** @type {(params: URLSearchParams) => boolean} */
export const isFiltered = (params) => filters.some((name) => params.get(name));

/**
 * @param {number} partitions
 * @returns {Element}
 */
export function searchForm(partitions) {
  const params = draft ?? here().params;
  const start = params.get('start') || (params.get('offset') ? 'offset' : 'newest');
  const input = (name, value, more) =>
    h('input', { name, value: value ?? '', type: 'text', autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...more });
  const labelled = (label, name, more, value = params.get(name)) => h('label', { id: `label-${name}` }, h('span', label), input(name, value, more));
  // Once a condition has been sent, there is room for another.
  const several = (label, name, placeholder) => h(`div.several.${name}`, [...here().params.getAll(name).keys(), here().params.getAll(name).length].map((i) =>
    h('label', h('span', i > 0 ? 'and' : label), input(name, params.getAll(name)[i], { placeholder, 'aria-label': i > 0 && `Another ${label}` }))));
  return h('form.finder.card', { role: 'search' },
    h('div.wanted',
      input('contains', params.get('contains'), { type: 'search', placeholder: 'Search the values for any text', 'aria-label': 'Text in the value', 'aria-keyshortcuts': '/' }),
      h('button.primary', { type: 'submit' }, 'Search')),
    h('div.terms',
      labelled('Key', 'key', { placeholder: 'order-17 or order-*' }),
      several('Header', 'header', 'name or name=value'),
      several('JSON field', 'field', 'customer.id = 42'),
      labelled('Partitions', 'partition', { placeholder: partitions > 1 ? `all: 0 to ${partitions - 1}` : 'all' }),
      h('label', h('span', 'Start'), h('select', { name: 'start' }, Object.entries(starts).map(([value, name]) =>
        h('option', { value, selected: value === start }, name)))),
      start === 'offset' && labelled('Offset', 'offset', { inputmode: 'numeric', placeholder: 'in each partition' }),
      ['since', 'before'].includes(start) &&
        labelled(`Time in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`, 'time', { type: 'datetime-local', step: 'any' }, localTime(params.get('time')))));
}

/** @type {(time: ?string) => string} an hour ago if there is none */
function localTime(time) {
  const millis = Date.parse(time) || Math.floor(Date.now() / 60000 - 60) * 60000;
  return new Date(millis - new Date(millis).getTimezoneOffset() * 60000).toISOString().replace(/(\.000)?Z$/, '');
}

/** @type {(form: HTMLFormElement) => URLSearchParams} its time is in UTC, so that the address means the same to everybody */
function paramsOf(form) {
  const params = new URLSearchParams([['topic', here().params.get('topic')], ...new FormData(form)]);
  if (params.get('time')) params.set('time', new Date(params.get('time')).toJSON() ?? '');
  if (params.get('start') !== 'offset') params.delete('offset');
  if (!['since', 'before'].includes(params.get('start'))) params.delete('time');
  return params;
}

/** @type {(form: HTMLFormElement) => void} */
function send(form) {
  const params = [...paramsOf(form)].filter(([name, value]) => value && !(name === 'start' && value === 'newest'));
  const address = `#/records?${new URLSearchParams(params)}`;
  if (address === location.hash) window.dispatchEvent(new HashChangeEvent('hashchange'));
  location.hash = address;
}

/**
 * @param {URLSearchParams} params
 * @returns {string} the command that has the same filters
 */
export function command(params) {
  const quoted = (word) => (/^[\w.,:/@=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  const flags = (...names) => names.flatMap((name) => params.getAll(name).filter(Boolean).map((value) => `--${name} ${quoted(value)}`));
  const one = /^\d+$/.test(params.get('partition'));
  const from = one && params.get('offset') ? flags('offset') : params.get('start') !== 'live' && '--from-beginning';
  return ['tidemark consume', flags('topic'), one && flags('partition'), from, flags(...filters)].flat().filter(Boolean).join(' ');
}

document.addEventListener('input', ({ target }) => {
  if (!target.form?.matches('.finder')) return;
  draft = paramsOf(target.form);
  if (target.name === 'start' && ['newest', 'oldest', 'live'].includes(target.value)) send(target.form);
  else if (target.name === 'start') redraw();
});
document.addEventListener('submit', ({ target }) => target.matches('.finder') && send(target));
window.addEventListener('hashchange', () => {
  draft = undefined;
  // Drawing leaves the field with the focus alone, which would keep its text through the Back button.
  const field = document.activeElement;
  if (field.matches('.finder input:not([name=time])')) {
    field.value = here().params.getAll(field.name)[[...field.form.querySelectorAll(`[name=${field.name}]`)].indexOf(field)] ?? '';
  }
});
