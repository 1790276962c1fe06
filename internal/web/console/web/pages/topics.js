import { h } from '../dom.js';
import { bytes, number } from '../format.js';
import { card, conditionBadge, empty, facts, filter, heading, pager, partitionLink, prose, sign, states, table, topicLink } from '../parts.js';
import { plot } from '../plot.js';
import { link } from '../route.js';

/** @typedef {import('../dom.js').Child} Child */

/**
 * @param {object} page as topics.go sends it
 * @returns {Child}
 */
export function topics(page) {
  const rows = page.topics.map((t) => [
    [topicLink(t.name), t.internal && h('span.tag', 'internal')], conditionBadge(t.condition), number(t.partitions), t.factor, t.minIsr,
    h('a', { href: link('records', { topic: t.name }), 'aria-label': `Browse the records of ${t.name}` }, 'Browse'),
  ]);
  return [
    heading('Topics', filter('Filter topics')),
    card('', rows.length > 0 ? h('div.stacked', table(['Topic', 'State', '#Partitions', '#Copies', '#Min ISR', '#Records'], rows)) : empty('No topics to show.')),
    pager(page, 'topic'),
  ];
}

/**
 * @param {object} page as topics.go sends it
 * @returns {Child}
 */
export function topic(page) {
  const t = page.topic;
  const rows = page.partitions.map((p) => [
    partitionLink(t.name, p.index), conditionBadge(p.condition),
    h('div.tally', Object.entries(p.states).map(([id, state]) =>
      h('span.state', { title: states[state][1], role: 'img', 'aria-label': `broker ${id} ${states[state][1]}` }, sign(state), id))),
    ...(p.log ? [number(p.log.start), number(p.log.end), bytes(p.log.bytes)] : ['–', '–', '–']),
  ]);
  return [
    heading(t.name, h('a.button', { href: link('records', { topic: t.name }) }, 'Browse records')),
    card('', facts([['State', conditionBadge(t.condition)], ['Partitions', number(t.partitions)], ['Copies', t.factor], ['Min ISR', t.minIsr]])),
    h('div.columns',
      card('Size', plot(page.trend, { bytes: 'one copy', allBytes: 'all copies' }, bytes)),
      card('Throughput', plot(page.trend, { in: 'written', out: 'read' }, (n) => `${bytes(n)}/s`)),
      card('Records', plot(page.trend, { recordsIn: 'written', recordsOut: 'read' }, (n) => `${number(n)}/s`))),
    h('p.quiet', 'Measured since this page was first opened. Rates are averages over about a minute.'),
    card('Partitions', h('div.stacked', table(['Partition', 'State', 'Brokers', '#Log start', '#High watermark', '#Size'], rows))),
    pager(page, 'partition'),
    card('Settings', page.settings ? settings(page.settings) : empty('Seeing them takes the DescribeConfigs right on this topic.')),
  ];
}

/** @type {(all: object[]) => Child} */
function settings(all) {
  const list = (some) => table(['Key', 'Value', 'Meaning'], some.map((s) =>
    [h('code', s.name), h('code', s.value ?? ''), h('span.quiet', prose(s.doc))]));
  const [own, inherited] = [all.filter((s) => s.own), all.filter((s) => !s.own)];
  return [own.length > 0 ? list(own) : empty('The topic has no settings of its own.'),
    h('details', h('summary', `${inherited.length} inherited settings`), list(inherited))];
}
