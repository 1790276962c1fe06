// The console's loop: ask the node for the current page's data, draw it, wait, and again.

import { devBar, press } from './dev.js';
import { h, patch } from './dom.js';
import { doctor } from './pages/doctor.js';
import { group, groups } from './pages/groups.js';
import { map } from './pages/map.js';
import { overview } from './pages/overview.js';
import { partition } from './pages/partition.js';
import { record } from './pages/record.js';
import { records } from './pages/records.js';
import { subject, subjects } from './pages/subjects.js';
import { timeline } from './pages/timeline.js';
import { topic, topics } from './pages/topics.js';
import { badge } from './parts.js';
import { here, link, linkHere } from './route.js';

const refreshMillis = 1000;
const patienceMillis = 10000;

const pages = new Map(Object.entries({ overview, map, partition, timeline, topics, topic, records, record, groups, group, subjects, subject, doctor }));
const tabs = { overview: 'Overview', map: 'Partitions', timeline: 'Timeline', topics: 'Topics', groups: 'Groups', subjects: 'Schemas', doctor: 'Doctor' };
const tabOf = { partition: 'map', topic: 'topics', records: 'topics', record: 'topics', group: 'groups', subject: 'subjects' };

/** @typedef {{cluster?: string, node?: number, user?: string, health?: object, dev?: object, page?: object, error?: string}} Frame */

let timer = 0;
let asking = new AbortController();
/** @type {{address: string, page: string, frame: Frame} | undefined} */
let latest;

/** Draws the page now, in place of any refresh that is planned or under way. */
async function refresh() {
  clearTimeout(timer);
  asking.abort();
  const { signal } = (asking = new AbortController());
  const { page, params } = here();
  const address = location.hash;
  const frame = await load(page, params, signal);
  if (signal.aborted || address !== location.hash) return;
  if (!document.hidden) timer = setTimeout(refresh, refreshMillis);
  latest = { address, page, frame };
  draw(page, frame);
}

/**
 * @param {string} page
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 * @returns {Promise<Frame>}
 */
async function load(page, params, signal) {
  if (!pages.has(page)) return { error: 'There is no such page.' };
  try {
    const response = await fetch(`api/${page}?${params}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(patienceMillis)]) });
    return response.headers.get('Content-Type') === 'application/json' ? await response.json() : { error: await response.text() };
  } catch {
    return { error: 'This node does not answer. Any other node shows the same cluster.' };
  }
}

/**
 * @param {string} page
 * @param {Frame} frame
 */
function draw(page, frame) {
  const tab = tabOf[page] ?? page;
  document.title = `${tabs[tab] ?? 'Console'} · Tidemark`;
  patch(document.getElementById('app'), h('div',
    header(tab, frame),
    h('div', frame.dev && devBar(frame.dev)),
    h('main', { id: `page-${page}` }, frame.error ? h('p.problem', { role: 'alert' }, frame.error) : pages.get(page)(frame.page, frame.health)),
    h('footer', frame.cluster && `Cluster ${frame.cluster}, as seen from node ${frame.node}`, frame.user && ` by ${frame.user}`)));
}

/**
 * @param {string} current
 * @param {Frame} frame
 * @returns {Element}
 */
function header(current, { health }) {
  return h('header',
    h('a.brand', { href: link('overview') }, h('img', { src: 'icon.svg', alt: '' }), 'Tidemark'),
    h('nav', { 'aria-label': 'Main' }, Object.entries(tabs).map(([page, name]) =>
      h('a', { href: link(page), 'aria-current': page === current && 'page' }, name))),
    h('div', { role: 'status' }, health && badge(health.severity === 'note' ? 'good' : health.severity, health.verdict)));
}

document.addEventListener('redraw', () => latest?.address === location.hash && draw(latest.page, latest.frame));
document.addEventListener('input', ({ target }) => {
  if (!target.form?.matches('.fields')) return;
  const value = target.type === 'checkbox' && !target.checked ? '' : target.value;
  // What a new filter selects starts from its own first page.
  history.replaceState(null, '', linkHere({ page: '', [target.name]: value }));
  refresh();
});
document.addEventListener('submit', (event) => event.preventDefault());
document.addEventListener('click', ({ target }) => {
  const button = target.closest('button[data-action]');
  if (button) press(button.dataset.action, button.dataset.node).then(refresh);
});
document.addEventListener('visibilitychange', refresh);
window.addEventListener('hashchange', () => refresh().then(() => window.scrollTo(0, 0)));
refresh();
