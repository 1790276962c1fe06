// The console's loop: ask the node for the current page's data, draw it, wait, and again.

import { devBar, press } from './dev.js';
import { h, patch } from './dom.js';
import { action, actionLinks } from './pages/action.js';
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
import { signedOutPage, signOut } from './sign-out.js';

const refreshMillis = 1000;
const patienceMillis = 10000;

const pages = new Map(Object.entries({ overview, map, partition, timeline, topics, topic, records, record, groups, group, subjects, subject, doctor, action }));
const tabs = { overview: 'Overview', map: 'Partitions', timeline: 'Timeline', topics: 'Topics', groups: 'Groups', subjects: 'Schemas', doctor: 'Doctor' };
/** These take the right to describe the cluster. */
const clusterTabs = ['overview', 'timeline', 'doctor'];
const tabOf = { partition: 'map', topic: 'topics', records: 'topics', record: 'topics', group: 'groups', subject: 'subjects' };

/** @typedef {Record<string, any>} Frame the response of request.go */

let timer = 0;
let signedOut = false;
let asking = new AbortController();
/** @type {{address: string, page: string, frame: Frame} | undefined} */
let latest;

/** Draws the page now, in place of any refresh that is planned or under way. */
async function refresh() {
  clearTimeout(timer);
  asking.abort();
  if (signedOut) return;
  const { signal } = (asking = new AbortController());
  const { page, params } = here();
  const address = location.hash;
  const frame = await load(page, params, signal);
  if (signal.aborted || address !== location.hash) return;
  if (page === 'overview' && frame.limited) {
    location.replace(link('topics'));
    return;
  }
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
  const tab = page === 'action' ? (here().params.has('group') ? 'groups' : 'topics') : tabOf[page] ?? page;
  document.title = `${tabs[tab] ?? 'Console'} · Tidemark`;
  const main = h('main', { id: `page-${page}` },
    frame.stale && h('p.notice', { id: 'stale' }, badge('warning', 'Out of date:'), ` ${frame.stale}`), content(page, frame));
  if (frame.actions) main.querySelector('.heading')?.append(actionLinks(frame.actions));
  patch(document.getElementById('app'), h('div',
    header(tab, frame),
    h('div', frame.dev && devBar(frame.dev)),
    main,
    h('footer', frame.cluster && `Cluster ${frame.cluster}, as seen from node ${frame.node}`, frame.user && ` by ${frame.user}`)));
}

/** @type {(page: string, frame: Frame) => import('./dom.js').Child} */
function content(page, frame) {
  if (frame.error) return h('p.problem', { role: 'alert' }, frame.error);
  // With no metadata at all, every list would be empty and every count 0.
  return (!frame.blind || page === 'timeline') && pages.get(page)(frame.page, frame.health);
}

/**
 * @param {string} current
 * @param {Frame} frame
 * @returns {Element}
 */
function header(current, { health, limited, signOut: canSignOut, user }) {
  return h('header',
    h('a.brand', { href: link('overview') }, h('img', { src: 'icon.svg', alt: '' }), h('span', 'Tidemark')),
    h('nav', { 'aria-label': 'Main' }, Object.entries(tabs).filter(([page]) => !limited || !clusterTabs.includes(page)).map(([page, name]) =>
      h('a', { href: link(page), 'aria-current': page === current && 'page' }, name))),
    h('div', { role: 'status' }, health && badge(health.severity === 'note' ? 'good' : health.severity, health.verdict)),
    canSignOut && h('button', { id: 'sign-out', title: `Signed in as ${user}` }, 'Sign out'));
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
document.addEventListener('click', async ({ target }) => {
  if (target.id !== 'sign-out') return;
  // Any further request would have the browser ask for a password.
  [signedOut, latest] = [true, undefined];
  refresh();
  patch(document.getElementById('app'), h('div', signedOutPage(await signOut())));
});
document.addEventListener('visibilitychange', refresh);
window.addEventListener('hashchange', () => refresh().then(() => window.scrollTo(0, 0)));
refresh();
