import { h } from '../dom.js';
import { duration, number } from '../format.js';
import { badge, card, empty, facts, filter, heading, pager, partitionLink, table, topicLink } from '../parts.js';
import { link } from '../route.js';

/** @typedef {import('../dom.js').Child} Child */

/** @type {(state: string) => Element} */
const stateBadge = (state) => badge({ Stable: 'good', Empty: 'note' }[state] ?? 'warning', state);

/** @type {(g: {lag: number, partial: boolean}) => string} */
const totalLag = ({ lag, partial }) => `${partial ? 'at least ' : ''}${number(lag)}`;

/**
 * @param {object} page as groups.go sends it
 * @returns {Child}
 */
export function groups(page) {
  const rows = page.groups.map((g) => [
    h('a', { href: link('group', { group: g.id }) }, g.id), stateBadge(g.state),
    h('div.tally', g.topics.map(topicLink)), totalLag(g), duration(g.seconds),
  ]);
  return [
    heading('Consumer groups', filter('Filter groups')),
    card('', rows.length > 0 ? table(['Group', 'State', 'Topics', '#Lag in records', '#Lag in time'], rows) : empty('No groups to show.')),
    pager(page, 'group'),
    h('p.quiet', 'Lag counts from the committed offsets. Lag in time is the age of the oldest record beyond them.'),
  ];
}

/**
 * @param {object} page as groups.go sends it
 * @returns {Child}
 */
export function group(page) {
  const g = page.group;
  const known = (value, format) => (value < 0 ? '–' : format(value));
  const commits = page.commits.map((c) =>
    [partitionLink(c.topic, c.partition), number(c.offset), known(c.end, number), known(c.lag, number), known(c.seconds, duration)]);
  const members = page.members.map((m) => [m.clientId, m.host.replace(/^\//, ''), h('code', m.id)]);
  return [
    heading(`Group ${g.id}`),
    card('', facts([
      ['State', stateBadge(g.state)], ['Protocol', g.type], ['Coordinator', `broker ${g.coordinator}`],
      ['Lag in records', totalLag(g)], ['Lag in time', duration(g.seconds)],
    ])),
    card('Offsets', commits.length > 0
      ? table(['Partition', '#Committed', '#High watermark', '#Lag in records', '#Lag in time'], commits) : empty('It has committed no offset.')),
    pager(page, 'partition'),
    card('Members', members.length > 0 ? table(['Client', 'Host', 'Member id'], members) : empty('It has no members just now.')),
  ];
}
