// Pieces that several pages share. Every state has a word or a sign beside its colour.

import { h } from './dom.js';
import { count, time } from './format.js';
import { here, link, linkHere } from './route.js';

/** @typedef {import('./dom.js').Child} Child */

/** The states of a replica, each with its sign and its name. */
export const states = {
  leader: ['★', 'leader'],
  insync: ['●', 'in sync'],
  lagging: ['◐', 'lagging'],
  moving: ['→', 'moving'],
  offline: ['✕', 'offline'],
};

const tones = { good: '✓', note: 'i', warning: '!', critical: '✕' };

const conditions = {
  whole: ['good', 'In sync'],
  'under-replicated': ['warning', 'A copy is out'],
  'under-min-isr': ['critical', 'Below min ISR'],
  offline: ['critical', 'Offline'],
};

/** @type {(tone: string, text: Child) => Element} */
export const badge = (tone, text) => h(`span.badge.${tone}`, h('span.mark', { 'aria-hidden': 'true' }, tones[tone]), text);

/** @type {(condition: string) => Element} */
export const conditionBadge = (condition) => badge(...conditions[condition]);

/** @type {(state: string) => Element} */
export const sign = (state) => h(`span.sign.${state}`, { 'aria-hidden': 'true' }, states[state][0]);

/** @type {(state: string) => Element} */
export const stateLabel = (state) => h('span.state', sign(state), states[state][1]);

/** @type {(title: Child, ...body: Child[]) => Element} */
export const card = (title, ...body) => h('section.card', title && h('h2', title), body);

/** @type {(text: Child) => Element} */
export const empty = (text) => h('p.empty', text);

/**
 * Says what a page could not find out, so that what it lacks is not taken for an all-clear.
 * @type {(unchecked?: string[]) => Element}
 */
export const notChecked = (unchecked = []) =>
  h('div.notices', unchecked.map((what) => h('p.notice', badge('warning', 'Not checked:'), ` ${what}.`)));

/** @type {(title: Child, ...beside: Child[]) => Element} */
export const heading = (title, ...beside) => h('div.heading', h('h1', title), beside);

/**
 * Sets the words between backquotes as code.
 * @type {(text: string) => Child}
 */
export const prose = (text) => text.split('`').map((part, i) => (i % 2 ? h('code', part) : part));

/** @type {(topic: string) => Element} */
export const topicLink = (topic) => h('a', { href: link('topic', { topic }) }, topic);

/** @type {(topic: string, partition: number, text?: Child) => Element} */
export const partitionLink = (topic, partition, text = `${topic}-${partition}`) =>
  h('a', { href: link('partition', { topic, partition }) }, text);

/** @type {(pairs: [string, Child][]) => Element} */
export const facts = (pairs) => h('dl.facts', pairs.map(([name, value]) => h('div', h('dt', name), h('dd', value))));

/**
 * @param {string[]} titles one that starts with # heads a column of numbers
 * @param {Child[][]} rows
 * @returns {Element}
 */
export function table(titles, rows) {
  const cell = (tag, i) => (titles[i].startsWith('#') ? `${tag}.number` : tag);
  return h('div.scroll', h('table',
    h('thead', h('tr', titles.map((title, i) => h(cell('th', i), { scope: 'col' }, title.replace(/^#/, ''))))),
    h('tbody', rows.map((row) => h('tr', row.map((value, i) => h(cell('td', i), { 'data-title': titles[i].replace(/^#/, '') }, value)))))));
}

/**
 * The fields of a form become parameters of the page as they change.
 * @param {string} label
 * @param {string} [troubled] the label of a box that narrows the page to trouble
 * @returns {Element}
 */
export function filter(label, troubled) {
  const { params } = here();
  return h('form.fields', { role: 'search' },
    troubled && h('label', h('input', { type: 'checkbox', name: 'troubled', checked: params.has('troubled') }), troubled),
    h('input', { type: 'search', name: 'filter', placeholder: label, 'aria-label': label, value: params.get('filter') ?? '' }));
}

/**
 * @param {{total: number, page: number, pages: number}} paging
 * @param {string} noun
 * @returns {Child}
 */
export function pager({ total, page, pages }, noun) {
  return pages > 1 && h('nav.pager', { 'aria-label': 'Pages' },
    step(page > 1, { page: page - 1 }, '← Previous'),
    h('span.quiet', `Page ${page} of ${pages}, ${count(total, noun)}`),
    step(page < pages, { page: page + 1 }, 'Next →'));
}

/** @type {(possible: boolean, changes: object, text: string) => Element} */
export const step = (possible, changes, text) => h('a.button', possible ? { href: linkHere(changes) } : { 'aria-disabled': 'true' }, text);

const levels = { WARN: 'warning', ERROR: 'critical' };

/**
 * @param {{time: string, kind: string, level: string, message: string, topic?: string, partition: number}[]} events
 * @returns {Element}
 */
export function eventList(events) {
  if (events.length === 0) return empty('No events.');
  return h('ol.events', events.map((e) => h('li',
    h('time', { datetime: e.time }, time(e.time)),
    badge(levels[e.level] ?? 'note', kindName(e.kind)),
    e.count ? h('span', burstLink(e), ', such as: ', linkPartition(e)) : h('span', linkPartition(e)))));
}

/** @type {(kind: string) => string} */
export const kindName = (kind) => kind.replace('-', ' ').replace('isr', 'ISR');

/** @type {(burst: {kind: string, count: number, from: string, time: string}) => Element} a link to all its events */
function burstLink({ kind, count: events, from, time: to }) {
  const { page, params } = here();
  const kept = page === 'timeline' ? { filter: params.get('filter'), troubled: params.get('troubled') } : {};
  return h('a.burst', { href: link('timeline', { ...kept, kind, from, to }) }, count(events, `${kindName(kind)} event`));
}

/**
 * @param {{message: string, topic?: string, partition: number}} event
 * @returns {Child} the message, with its partition's name as a link
 */
function linkPartition({ message, topic, partition }) {
  const name = `${topic}-${partition}`;
  const at = topic ? message.indexOf(name) : -1;
  return at < 0 ? message : [message.slice(0, at), partitionLink(topic, partition), message.slice(at + name.length)];
}
