import { h } from '../dom.js';
import { number } from '../format.js';
import { card, empty, filter, heading, pager, sign, stateLabel, states, table, topicLink } from '../parts.js';
import { link } from '../route.js';

/** @typedef {import('../dom.js').Child} Child */

/** How many partitions are drawn side by side. */
const columnsPerGrid = 32;

/**
 * @param {object} page as map.go sends it
 * @returns {Child}
 */
export function map(page) {
  const topics = [...Map.groupBy(page.partitions, (p) => p.topic)];
  return [
    heading('Partitions by broker', filter('Filter topics or partitions', 'Only lagging, offline or moving')),
    h('div.legend', Object.keys(states).map(stateLabel)),
    topics.length === 0 && card('', empty('No partitions to show.')),
    h('div.map', topics.map(([topic, partitions]) => card(topicLink(topic), chunks(partitions).map(grid)))),
    pager(page, 'partition'),
    card('All replicas', h('div.stacked', table(['Broker', 'Rack', ...Object.values(states).map(([, name]) => `#${name[0].toUpperCase()}${name.slice(1)}`)], page.brokers.map((b) =>
      [`Broker ${b.id}${b.down ? ' (down)' : ''}`, b.rack || '–', ...Object.keys(states).map((state) => number(b.replicas[state] ?? 0))])))),
  ];
}

/** @type {(partitions: object[]) => object[][]} */
const chunks = (partitions) => [...Map.groupBy(partitions, (_, i) => Math.floor(i / columnsPerGrid)).values()];

/**
 * Draws a row for each broker, and for each partition a column that is one link.
 * @param {object[]} partitions
 * @returns {Element}
 */
function grid(partitions) {
  const brokers = [...new Set(partitions.flatMap((p) => Object.keys(p.states)))].sort((a, b) => a - b);
  return h('div.grid',
    h('div.names', { 'aria-hidden': 'true' }, h('span'), brokers.map((id) => h('span', `Broker ${id}`))),
    partitions.map((p) => {
      const said = `${p.topic}-${p.index}: ${Object.entries(p.states).map(([id, state]) => `broker ${id} ${states[state][1]}`).join(', ')}`;
      return h('a.column', { href: link('partition', { topic: p.topic, partition: p.index }), title: said, 'aria-label': said },
        h('span.index', p.index), brokers.map((id) => (p.states[id] ? sign(p.states[id]) : h('span.sign'))));
    }));
}
